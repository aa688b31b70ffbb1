//! What the operator asks of Flux, apart from the desired state.

use super::FORCE_AT;
use serde_json::json;

use super::{AWAITING_CHART, REQUESTED_AT, RESET_AT, RULES, status};
use crate::base::Path;
use crate::object::{ControllerRequest, Kind, Live, annotate_operations};

/// Names the request for an index that should have `version`, made for `release` as it is now.
pub(crate) fn index_token(version: &str, release: &Live) -> String {
    format!("{version} for {}/{}", release.uid, release.generation)
}

/// The token that requests a new index, since Flux's index lacks the release's `version`. `None` if a request
/// cannot be made, or if Flux has answered a request since the release last changed.
pub(super) fn token_for_lacking_index(
    repository: &Live,
    release: &Live,
    version: &str,
) -> Option<String> {
    let status = status::of(Kind::HELM_REPOSITORY, &RULES, repository);
    let is_fresh = status.last_handled_request.ends_with(&index_token("", release));
    let token = index_token(version, release);
    (!is_fresh && awaits_index(repository, &token)).then_some(token)
}

/// Makes Flux fetch a HelmRepository's index again, unless `token` has asked for that already.
pub(crate) fn index_request(repository: &Live, token: &str) -> Option<ControllerRequest> {
    (awaits_index(repository, token) && repository.annotation(REQUESTED_AT) != Some(token))
        .then(|| annotating(repository, REQUESTED_AT, token))
}

/// Whether the request with `token` can be made, and Flux has yet to answer it.
pub(crate) fn awaits_index(repository: &Live, token: &str) -> bool {
    let status = status::of(Kind::HELM_REPOSITORY, &RULES, repository);
    let is_out_of_reach =
        status.is_static || status.is_suspended || repository.has_pause_annotation();
    !is_out_of_reach && status.last_handled_request != token
}

/// Does what `flux reconcile --reset` does, unless `token` has asked for that already.
pub(crate) fn retry_request(object: &Live, token: &str) -> Option<ControllerRequest> {
    let mut request = annotating(object, REQUESTED_AT, token);
    request.operations.extend(annotate_operations(true, RESET_AT, token));
    (object.annotation(RESET_AT) != Some(token)).then_some(request)
}

/// Does what `flux reconcile --force` does, unless `token` has asked for that already.
pub(crate) fn force_request(release: &Live, token: &str) -> Option<ControllerRequest> {
    let mut request = annotating(release, REQUESTED_AT, token);
    request.operations.extend(annotate_operations(true, FORCE_AT, token));
    (release.annotation(FORCE_AT) != Some(token)).then_some(request)
}

/// Suspends a release until Flux has its chart at `version`. The annotation marks the suspension as the
/// operator's, also after a crash or a restore.
pub(crate) fn suspension_request(release: &Live, version: &str) -> ControllerRequest {
    let mut operations = annotating(release, AWAITING_CHART, version).operations;
    operations.push(json!({"op": "add", "path": "/spec/suspend", "value": true}));
    ControllerRequest { field: "spec.suspend".into(), operations }
}

fn annotating(object: &Live, key: &str, value: &str) -> ControllerRequest {
    let operations = annotate_operations(object.has_annotations(), key, value);
    ControllerRequest { field: Path::of(["metadata", "annotations", key]).to_string(), operations }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn request(annotations: Value) -> Option<Vec<Value>> {
        let repository = json!({"metadata": {"name": "a", "annotations": annotations}});
        let request = index_request(&Live::from_value(&repository).unwrap(), "1.2.0-3");
        request.map(|request| request.operations.iter().map(|op| op["op"].clone()).collect())
    }

    #[test]
    fn an_index_is_asked_for_once_and_no_other_annotation_is_lost() {
        assert_eq!(request(json!({REQUESTED_AT: "1.2.0-3"})), None);
        assert_eq!(request(json!({REQUESTED_AT: "1.1.0-2"})).unwrap(), ["add"]);
        assert_eq!(request(Value::Null).unwrap(), ["test", "add"]);
    }

    #[test]
    fn no_index_is_awaited_that_flux_has_fetched_or_would_never_fetch() {
        let awaits = |mut repository: Value| {
            repository["metadata"]["name"] = "a".into();
            awaits_index(&Live::from_value(&repository).unwrap(), "new")
        };
        assert!(awaits(json!({"status": {"lastHandledReconcileAt": "old"}})));
        assert!(!awaits(json!({"status": {"lastHandledReconcileAt": "new"}})));
        assert!(!awaits(json!({"spec": {"type": "oci"}})));
        assert!(!awaits(json!({"spec": {"suspend": true}})));
        let paused = json!({platform_mesh_api::RECONCILE_ANNOTATION: "disabled"});
        assert!(!awaits(json!({"metadata": {"annotations": paused}})));
    }
}
