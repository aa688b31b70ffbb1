//! Keeping a StatefulSet with `whenScaled: Delete` from deleting claims when an edit lowers its replicas.
//!
//! Kubernetes deletes those claims whatever their annotations, so the policy itself becomes `Retain`. A Flux release
//! gets a patch for that. An Application ignores the field, and the operator sets the field on the live StatefulSet.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Protection;
use super::mark::MARKER;
use super::record::ObjectRecord;
use crate::base::{add_once, remove_entries};
use crate::model::argo::status::RESPECT_IGNORED;
use crate::model::managers::ownership;
use crate::object::{ControllerRequest, DesiredObject, Kind, Live};

const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

pub(crate) fn is_wanted_by(protection: &Protection) -> bool {
    protection.covers(&Kind::VOLUME_CLAIM.into())
}

/// The names of the StatefulSets of the live `release` that must retain their claims.
pub(crate) fn stateful_sets(release: &Live, protection: &Protection) -> Vec<String> {
    let recorded = ObjectRecord::RETAINS_CLAIMS.of(release).into_iter();
    recorded.filter(|_| is_wanted_by(protection)).map(|(_, name)| name).collect()
}

/// The Kustomize patch for one StatefulSet. The patch's own name, which Kustomize ignores, marks the patch as the guard's.
pub(super) fn patch(name: &str) -> Value {
    let patch = format!(
        "{{kind: Any, metadata: {{name: {MARKER}}}, spec: {{persistentVolumeClaimRetentionPolicy: {{whenScaled: Retain}}}}}}"
    );
    json!({"target": {"group": "apps", "kind": "StatefulSet", "name": name}, "patch": patch})
}

/// The `desired` Application as it is to be written to `live`.
pub(crate) fn added_to(
    desired: DesiredObject,
    protection: &Protection,
    live: Option<&Arc<Live>>,
) -> DesiredObject {
    let names = live.map(|live| stateful_sets(live, protection)).unwrap_or_default();
    let Some(live) = live.filter(|_| !names.is_empty()).cloned() else { return desired };
    desired.amended(format!("retaining {names:?}"), move |application| {
        let (found, spec) = (live.decode::<Value>().unwrap_or_default(), &mut application["spec"]);
        let list = ownership(&live, &found).child("spec").child("ignoreDifferences");
        let has_ours = found["spec"]["ignoreDifferences"]
            .as_array()
            .is_some_and(|all| all.iter().any(is_ours));
        // The operator does not write to a list that someone has added by hand.
        if spec["ignoreDifferences"].is_null() && !has_ours && list.other_manager().is_some() {
            return;
        }
        for name in &names {
            add_once(&mut spec["ignoreDifferences"], ignoring(name));
        }
        if spec["syncPolicy"].is_object() {
            add_once(&mut spec["syncPolicy"]["syncOptions"], RESPECT_IGNORED.into());
        }
    })
}

/// Whether the `application` leaves the policy of this StatefulSet to the operator.
pub(crate) fn is_ignored_by(application: &Value, name: &str) -> bool {
    let all = application["spec"]["ignoreDifferences"].as_array();
    all.is_some_and(|all| all.contains(&ignoring(name)))
}

/// The change of a live StatefulSet under Argo CD.
pub(crate) fn retaining_request() -> ControllerRequest {
    ControllerRequest {
        field: "spec.persistentVolumeClaimRetentionPolicy".into(),
        operations: vec![json!({"op": "add", "path": WHEN_SCALED, "value": "Retain"})],
    }
}

/// Takes the operator's entries out of an Application that was read back from a cluster.
pub(crate) fn remove_from(application: &mut Value) {
    remove_entries(application, "ignoreDifferences", is_ours);
}

fn ignoring(name: &str) -> Value {
    json!({"group": "apps", "kind": "StatefulSet", "name": name, "jsonPointers": [WHEN_SCALED]})
}

fn is_ours(entry: &Value) -> bool {
    entry["name"].as_str().is_some_and(|name| *entry == ignoring(name))
}
