//! Reading a live PlatformMesh, even if the server accepted a value that our types cannot hold.

use kube::api::ObjectMeta;
use platform_mesh_api::{PlatformMesh, PlatformMeshSpec};
use serde::Deserialize;

use crate::object::Live;
use crate::runtime::{Blocked, stored_status};

/// Decodes the PlatformMesh. An unreadable spec is replaced by the default, and returned as the error.
pub(super) fn decode(live: &Live) -> (PlatformMesh, Option<Blocked>) {
    #[derive(Deserialize)]
    struct OnlySpec {
        #[serde(default)]
        spec: PlatformMeshSpec,
    }
    let metadata = ObjectMeta {
        namespace: Some(live.key.namespace().into()),
        name: Some(live.key.name().into()),
        uid: Some(live.uid.clone()),
        generation: Some(live.generation),
        annotations: Some(live.annotations()),
        ..ObjectMeta::default()
    };
    let (spec, error) = match live.decode() {
        Ok(OnlySpec { spec }) => (spec, None),
        Err(why) => {
            let why = wrong_field(live).map_or(why, |path| format!("{path} has the wrong type"));
            let error = Blocked::invalid(format!("the spec cannot be read: {why}"));
            (PlatformMeshSpec::default(), Some(error))
        }
    };
    (PlatformMesh { metadata, spec, status: stored_status(live) }, error)
}

/// Serde's own message would quote the value.
fn wrong_field(mesh: &Live) -> Option<String> {
    let spec = mesh.decode::<serde_json::Value>().ok()?["spec"].take();
    let error = serde_path_to_error::deserialize::<_, PlatformMeshSpec>(spec).err()?;
    Some(format!("spec.{}", error.path()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn decoded(spec: Value, status: Value) -> (PlatformMesh, Option<Blocked>) {
        let object = json!({"metadata": {"name": "mesh"}, "spec": spec, "status": status});
        decode(&Live::from_value(&object).unwrap())
    }

    #[test]
    fn the_spec_and_the_status_fail_alone() {
        let (mesh, error) = decoded(json!({"suspend": true}), json!({"revision": "x"}));
        assert!(mesh.spec.suspend && mesh.status.is_none() && error.is_none());

        let (mesh, error) = decoded(json!({"suspend": "x"}), json!({"revision": 3}));
        assert_eq!(mesh.status.unwrap().revision, Some(3));
        assert_eq!(
            error.unwrap().message,
            "the spec cannot be read: spec.suspend has the wrong type"
        );

        let (_, error) =
            decoded(json!({"kcp": {"providerConnections": [{"secret": 1}]}}), Value::Null);
        assert!(error.unwrap().message.contains("spec.kcp.providerConnections[0].secret"));
    }
}
