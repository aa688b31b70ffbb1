//! The installed PlatformMesh CRD may be older than the operator. The server would drop the status fields
//! that the CRD lacks, and the status would never compare equal.

use std::sync::Arc;

use platform_mesh_api::PlatformMeshStatus;
use serde_json::{Value, json};

use crate::go_operator;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::Applier;
use crate::runtime::cluster::Cluster;

/// What is known about the installed CRD. A CRD that has not been read counts as the operator's own.
#[derive(Default)]
pub(crate) struct InstalledCrd(Arc<Option<StatusSchema>>);

/// The status schema of a CRD that is not the operator's own.
struct StatusSchema(Value);

impl InstalledCrd {
    /// The known schema stays while the CRD cannot be read, which RBAC may forbid.
    pub async fn refresh(&mut self, applier: &Applier, cluster: &Arc<Cluster>) {
        let target = ObjectRef::new(Kind::CRD, "", "platformmeshes.core.platform-mesh.io");
        if cluster.is_cluster_wide()
            && let Ok(Some(live)) = applier.reader.get(cluster, &target).await
        {
            self.0 = live.memo(|| StatusSchema::of(&live));
        }
    }

    /// The part of `status` that the installed CRD can store.
    pub fn storable(&self, status: &PlatformMeshStatus) -> PlatformMeshStatus {
        let Some(StatusSchema(schema)) = &*self.0 else { return status.clone() };
        if go_operator::is_go_status_schema(&schema["properties"]) {
            return go_operator::status_for_go_crd(status);
        }
        let mut stored = json!(status);
        prune(&mut stored, schema);
        // Every field that was added after the first CRD is optional.
        serde_json::from_value(stored).unwrap_or_else(|_| status.clone())
    }
}

impl StatusSchema {
    fn of(crd: &Live) -> Option<Self> {
        let of_status = |mut crd: Value| {
            crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status")
                .map(Value::take)
        };
        let installed = of_status(crd.decode().ok()?)?;
        let is_own = of_status(json!(platform_mesh_api::crd())).is_some_and(|own| own == installed);
        (!is_own).then_some(Self(installed))
    }
}

/// Drops the fields that `schema` lacks, as the server does.
fn prune(value: &mut Value, schema: &Value) {
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(known)) => {
            fields.retain(|key, _| known.contains_key(key));
            for (key, field) in fields {
                prune(field, &known[key]);
            }
        }
        (Value::Array(items), _) => {
            for item in items {
                prune(item, &schema["items"]);
            }
        }
        // The server would refuse the whole status for a value that its CRD lacks.
        (Value::String(text), _)
            if schema["enum"]
                .as_array()
                .is_some_and(|known| known.iter().all(|value| value != text)) =>
        {
            let nearest = [("Degraded", "Failed"), ("deletion", "removal")]
                .into_iter()
                .find(|(new, _)| new == text);
            *text = nearest.map_or(text.clone(), |(_, old)| old.into());
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_crd_gets_only_the_fields_that_it_has_at_any_depth() {
        let mut crd = json!(platform_mesh_api::crd());
        let schema_of = |crd: &Value| StatusSchema::of(&Live::from_value(crd).unwrap());
        assert!(schema_of(&crd).is_none());

        let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
        for (place, field) in [("", "heldByRollback"), ("/components/items/properties", "message")]
        {
            let fields = crd.pointer_mut(&format!("{status}{place}")).unwrap();
            fields.as_object_mut().unwrap().remove(field).unwrap();
        }
        let component = json!({"name": "a", "namespace": "b", "state": "Failed"});
        let stored = json!({"revision": 2, "components": [component]});
        let mut whole = stored.clone();
        whole["heldByRollback"] = true.into();
        whole["components"][0]["message"] = "why".into();
        let whole = serde_json::from_value(whole).unwrap();
        assert_eq!(json!(InstalledCrd(schema_of(&crd).into()).storable(&whole)), stored);
    }
}
