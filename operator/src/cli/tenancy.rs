//! Finding out which namespaces the operator trusts.

use kube::api::ListParams;
use platform_mesh_api::TenancyStatus;
use platform_mesh_subroutines::object::{Key, Kind, Live};
use serde::Deserialize;
use serde_json::Value;

use super::cluster::Api;
use crate::flags::tenancy_in_arguments;

const OPERATOR_LABEL: &str = "app.kubernetes.io/name=platform-mesh-operator";

/// The tenancy for a PlatformMesh whose status lacks it, as when it is new: from another PlatformMesh, or
/// else from the operator's Deployment. The user need not be allowed to read either.
pub(super) async fn of_the_operator(cluster: &Api, mesh: &Key) -> Option<TenancyStatus> {
    let in_status = |live: &Live| {
        TenancyStatus::deserialize(&live.decode::<Value>().ok()?["status"]["tenancy"]).ok()
    };
    for namespace in [Some(mesh.namespace()), None] {
        let meshes = cluster.all(Kind::PLATFORM_MESH, namespace).await.unwrap_or_default();
        // A tenant's status lacks the list, and so says nothing about another namespace.
        let tells =
            |found: &TenancyStatus| namespace.is_some() || !found.trusted_namespaces.is_empty();
        if let Some(found) = meshes.iter().filter_map(|live| in_status(live)).find(tells) {
            return Some(found);
        }
    }
    let labelled = ListParams::default().labels(OPERATOR_LABEL);
    let [operator] = &cluster.list(Kind::DEPLOYMENT, None, &labelled).await.ok()??[..] else {
        return None;
    };
    let deployment = operator.decode::<Value>().ok()?;
    let arguments = deployment.pointer("/spec/template/spec/containers/0/args")?.as_array()?;
    let arguments = Vec::from_iter(arguments.iter().filter_map(Value::as_str));
    Some(tenancy_in_arguments(&arguments, operator.key.namespace()))
}
