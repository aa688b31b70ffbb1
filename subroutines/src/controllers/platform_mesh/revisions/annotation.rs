//! The annotation that names a PlatformMesh's newest revision. A backup keeps the annotation, so a
//! restored PlatformMesh knows which revision to wait for.

use crate::go_operator;
use crate::model::content::Revision;
use platform_mesh_api::{PlatformMesh, REVISION_ANNOTATION};

use crate::controllers::platform_mesh::env::Env;
use crate::model::revision::History;
use crate::object::{Kind, Live};
use crate::runtime::Blocked;

/// `has_recorded` says that this process has added a revision.
pub(crate) async fn annotate(env: &Env<'_>, revision: i64, has_recorded: bool) {
    let (mesh, value) = (env.live, format!("{revision}@{}", env.live.uid));
    if is_due(mesh.annotation(REVISION_ANNOTATION), &value, has_recorded) {
        let (cluster, annotation) = (&env.context.runtime, (REVISION_ANNOTATION, &*value));
        // The applier logs a failure and sets the time of the next try. Nothing else depends on the write.
        let _ = env.applier.set_annotation(cluster, Kind::PLATFORM_MESH, mesh, annotation).await;
    }
}

/// A PlatformMesh gets the annotation with a new revision, so that a start of the operator writes nothing.
fn is_due(found: Option<&str>, desired: &str, has_recorded: bool) -> bool {
    found.map_or(has_recorded, |found| found != desired)
}

/// The number in the revision annotation, and whether the annotation was set on this very PlatformMesh.
pub(super) fn annotated_revision(mesh: &Live) -> Option<(i64, bool)> {
    let text = mesh.annotation(REVISION_ANNOTATION)?;
    // Someone who gives up on the revision leaves only its number, and the revision then counts as lost.
    let (number, uid) = text.split_once('@').unwrap_or((text, &mesh.uid));
    Some((number.parse().ok()?, uid == mesh.uid))
}

/// Whether the PlatformMesh was restored, and its newest revision is not known to be back.
pub(crate) async fn is_being_restored(env: &Env<'_>) -> bool {
    let annotated = annotated_revision(env.live);
    annotated.is_some_and(|(_, is_own)| !is_own)
        && !env
            .survey()
            .history()
            .await
            .is_ok_and(|history| check_restored(annotated, &history).is_ok())
}

/// A restore brings the PlatformMesh and its revisions in any order. Until the newest revision is there, an
/// older revision or the input would move the platform.
pub(super) fn check_restored(
    annotated: Option<(i64, bool)>,
    history: &History,
) -> Result<(), Blocked> {
    match annotated {
        Some((number, false)) if history.newest() < Some(number) => Err(Blocked::waiting(format!(
            "this PlatformMesh was restored from a backup, and waits for the Secret of revision \
             {number}; if that is lost, set the annotation {REVISION_ANNOTATION} to \"{number}\""
        ))),
        Some((number, false)) if history.lacks_progress() => Err(Blocked::waiting(format!(
            "this PlatformMesh was restored from a backup, and waits for the Secret whose name ends in \
             `-revision-progress`; if that is lost, set the annotation {REVISION_ANNOTATION} to \"{number}\""
        ))),
        _ => Ok(()),
    }
}

/// The revision that the status describes.
pub(crate) fn reported_number(mesh: &PlatformMesh) -> Option<i64> {
    let status = mesh.status.as_ref()?;
    status.revision.or(go_operator::revision_in_message(status))
}

/// A rollback is recorded as a copy. During the rollback, the status shows the number that was asked for.
pub(crate) fn shown_number(revision: &Revision, mesh: &PlatformMesh) -> i64 {
    revision.copy_of().filter(|to| mesh.spec.rollback_to == Some(*to)).unwrap_or(revision.number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::revision::tests::{desired, history, revision};
    use crate::object::Key;

    #[test]
    fn the_annotation_is_kept_current_but_added_only_with_a_new_revision() {
        assert!(is_due(Some("1@old"), "1@new", false) && is_due(None, "2@new", true));
        assert!(!is_due(Some("1@new"), "1@new", true) && !is_due(None, "1@new", false));
    }

    #[test]
    fn only_a_restored_platform_mesh_waits_for_its_newest_revision() {
        let mesh = Key::new("home", "mesh");
        let secret = revision(2, desired(&["a"], 1).content).to_secret(&mesh).unwrap().value();
        let waits = |annotation: &str| {
            let metadata =
                serde_json::json!({"uid": "new", "annotations": {REVISION_ANNOTATION: annotation}});
            let live = Live::from_value(&serde_json::json!({"metadata": metadata})).unwrap();
            check_restored(annotated_revision(&live), &history(&mesh, [secret.clone()])).is_err()
        };
        assert!(waits("3@old"));
        assert!(!waits("2@old") && !waits("3@new") && !waits("3") && !waits("rubbish"));
    }
}
