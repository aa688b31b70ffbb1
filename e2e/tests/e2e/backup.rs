//! Copies of objects as a restore makes them.

use anyhow::Result;
use platform_mesh_e2e::Cluster;
use serde_json::{Value, json};

/// What becomes of an object's field managers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Managers {
    /// As with Velero.
    Kept,
    /// As with `kubectl create`.
    Replaced,
    Stripped,
}

/// Creates a copy with a new UID and no status. If the operator has made the object already, that
/// one stays.
pub async fn restore(cluster: &Cluster, object: &Value, managers: Managers) -> Result<()> {
    let mut copy = object.clone();
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    copy["metadata"] = kept.into_iter().map(|key| (key, object["metadata"][key].clone())).collect();
    if let Some(fields) = copy.as_object_mut() {
        fields.remove("status");
    }
    let cluster = cluster.as_manager("kubectl-create");
    let created = match cluster.create(&copy).await {
        Err(error) if Cluster::refusal(&error) == Some(409) => return Ok(()),
        created => created?,
    };
    let entries = match managers {
        Managers::Replaced => return Ok(()),
        Managers::Kept => object["metadata"]["managedFields"].clone(),
        Managers::Stripped => json!([{}]),
    };
    cluster.patch_object(&created, json!({"metadata": {"managedFields": entries}})).await.map(drop)
}
