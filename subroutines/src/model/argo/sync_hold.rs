//! Holding an Application's sync back until the operator has checked the objects that the sync would change.
//!
//! Argo CD applies whatever a chart names, also over the objects of Helm or of a person, and later prunes them.
//! Argo CD lists a chart's objects when it compares, which it also does while automated syncs are off.

use std::sync::Arc;

use serde_json::{Value, json};

use super::status::{same, text};
use crate::base::{Path, yaml};
use crate::object::{ControllerRequest, DesiredObject, Live, remove_operations, test_operation};

/// On an Application whose automated syncs the operator has switched off.
const SYNC_HELD: &str = "core.platform-mesh.io/sync-held";
/// The fields that a hold sets.
pub(crate) const FIELDS: [&[&str]; 2] =
    [&["metadata", "annotations", SYNC_HELD], &["spec", "syncPolicy", "automated", "enabled"]];

pub(crate) fn is_held(application: &Value) -> bool {
    !application["metadata"]["annotations"][SYNC_HELD].is_null()
}

/// The `desired` Application as it is to be written to `live`: held, if its chart may name further objects.
pub(crate) fn added_to(desired: &DesiredObject, live: Option<&Arc<Live>>) -> DesiredObject {
    let (was_written, live) =
        (live.is_some_and(|live| desired.was_written_to(live)), live.cloned());
    desired.amended(SYNC_HELD, move |application| {
        let found = live.as_ref().and_then(|live| live.decode().ok()).unwrap_or(Value::Null);
        // Nobody has checked a source that came while automated syncs were off.
        let is_checked = was_written
            || (is_automated(&found) && renders_the_same(&application["spec"], &found["spec"]));
        if is_automated(application) && (!is_checked || is_held(&found)) {
            application["spec"]["syncPolicy"]["automated"]["enabled"] = false.into();
            application["metadata"]["annotations"][SYNC_HELD] = "true".into();
        }
    })
}

fn is_automated(application: &Value) -> bool {
    let automated = &application["spec"]["syncPolicy"]["automated"];
    automated.is_object() && automated["enabled"] != false
}

/// Helm values count by their meaning, and not by their text.
fn renders_the_same(a: &Value, b: &Value) -> bool {
    let [(a, a_values), (b, b_values)] = [a, b].map(|spec| {
        let mut input = json!({"source": spec["source"], "destination": spec["destination"]});
        let values = input.pointer_mut("/source/helm/values").map(Value::take).unwrap_or_default();
        (input, yaml::parse(text(&values)).unwrap_or(values))
    });
    same(&a, &b) && a_values == b_values
}

/// Lets Argo CD sync the source that the held `application` has now.
pub(crate) fn release_request(application: &Value) -> ControllerRequest {
    let mut operations = Vec::from(
        ["source", "destination"]
            .map(|key| test_operation(&format!("/spec/{key}"), application["spec"][key].clone())),
    );
    operations.extend(remove_operations(application, fields()));
    ControllerRequest { field: "spec.syncPolicy.automated.enabled".into(), operations }
}

/// Takes the hold out of an Application that was read back from a cluster.
pub(crate) fn remove_from(application: &mut Value) {
    if is_held(application) {
        fields().iter().for_each(|field| field.remove_from(application));
    }
}

fn fields() -> [Path; 2] {
    FIELDS.map(|keys| Path::of(keys.iter().copied()))
}
