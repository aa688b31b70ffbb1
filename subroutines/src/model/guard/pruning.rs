//! Guarding an Application's objects that the operator cannot mark: Argo CD stops pruning, and the operator asks
//! for each object without data to be pruned.

use serde_json::{Value, json};

use crate::model::argo::status::Application;
use crate::model::inventory::InventoryEntry;
use crate::object::{ControllerRequest, DesiredObject, Live, annotate_operations, test_operation};

/// On an Application whose automatic pruning the operator has switched off.
const PRUNING_OFF: &str = "core.platform-mesh.io/pruning-off";
const PRUNE: &str = "/spec/syncPolicy/automated/prune";
/// The fields that change with [`switching_request`].
pub(crate) const FIELDS: [&[&str]; 2] =
    [&["metadata", "annotations", PRUNING_OFF], &["spec", "syncPolicy", "automated", "prune"]];

pub(crate) fn is_off(application: &Live) -> bool {
    application.annotation(PRUNING_OFF).is_some()
}

/// The `desired` Application as it is to be written to `live`.
pub(crate) fn kept_as_it_is(desired: DesiredObject, live: Option<&Live>) -> DesiredObject {
    if !live.is_some_and(is_off) {
        return desired;
    }
    desired.amended(PRUNING_OFF, |application| {
        if let Some(prune) = application.pointer_mut(PRUNE).filter(|prune| **prune == true) {
            *prune = false.into();
            application["metadata"]["annotations"][PRUNING_OFF] = "true".into();
        }
    })
}

/// `None` if pruning is as asked, or if the user's own settings switch it off.
pub(crate) fn switching_request(application: &Live, off: bool) -> Option<ControllerRequest> {
    let operations = match (is_off(application), off) {
        (false, true)
            if application.decode::<Value>().ok()?.pointer(PRUNE) == Some(&true.into()) =>
        {
            let mut operations =
                annotate_operations(application.has_annotations(), PRUNING_OFF, "true");
            operations.push(json!({"op": "add", "path": PRUNE, "value": false}));
            operations
        }
        (true, false) => {
            let annotation = format!("/metadata/annotations/{}", PRUNING_OFF.replace('/', "~1"));
            vec![
                json!({"op": "remove", "path": annotation}),
                json!({"op": "add", "path": PRUNE, "value": true}),
            ]
        }
        _ => return None,
    };
    Some(ControllerRequest { field: "spec.syncPolicy.automated.prune".into(), operations })
}

/// Starts a sync that only prunes the `dropped` objects. `None` until Argo CD has synced all other objects, since
/// Argo CD would take this sync for that of the new content, and run no hooks.
pub(crate) fn pruning_request(
    live: &Live,
    dropped: &[&InventoryEntry],
) -> Option<ControllerRequest> {
    let object = live.decode::<Value>().ok().filter(|_| !dropped.is_empty())?;
    let application = Application(&object);
    if !(application.is_compared()
        && object["operation"].is_null()
        && application.differs_only_by_dropped_objects())
    {
        return None;
    }
    let resource = |entry: &&InventoryEntry| json!({"group": entry.kind.group, "kind": entry.kind.kind, "namespace": entry.key.namespace(), "name": entry.key.name()});
    let mut operation = application.automated_sync();
    operation["sync"]["resources"] = dropped.iter().map(resource).collect();
    let operations = vec![
        test_operation("/metadata/resourceVersion", live.version.to_string()),
        json!({"op": "add", "path": "/operation", "value": operation}),
    ];
    Some(ControllerRequest { field: "operation".into(), operations })
}

/// Undoes [`switching_request`] in an Application that was read back from a cluster.
pub(crate) fn remove_from(application: &mut Value) {
    let annotations =
        application.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    if annotations.and_then(|all| all.remove(PRUNING_OFF)).is_some()
        && let Some(prune) = application.pointer_mut(PRUNE)
    {
        *prune = true.into();
    }
}
