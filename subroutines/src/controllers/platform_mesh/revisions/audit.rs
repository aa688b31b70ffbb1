//! What a new revision records for the audit trail.

use super::annotation::{reported_number, shown_number};
use super::source_commit;
use crate::controllers::platform_mesh::env::Env;
use crate::model::content::{Approver, Cause, Revision, RevisionOutcome};
use crate::model::managers::is_set_by_hand;

/// `approval` is the plan id that lets the `draft` follow `old`.
pub(super) async fn add(
    env: &Env<'_>,
    old: Option<&Revision>,
    draft: &mut Revision,
    approval: Option<&str>,
) {
    let (mesh, is_verified) = (env.mesh, env.context.settings.are_approvers_verified);
    let is_used = |id: &&str| approval == Some(*id) || old.is_some_and(|old| old.has_used(id));
    draft.used_approvals = mesh.approvals().filter(is_used).map(str::to_owned).collect();
    draft.approver = approval.and_then(|id| Approver::of(mesh, id, is_verified));

    let request =
        draft.copy_of().zip(old).map(|(target, old)| Approver::rollback_id(old.number, target));
    draft.requester = request.and_then(|id| Approver::of_request(mesh, &id, is_verified));
    // The commit that is applied during a forced or an automatic rollback is the commit that is being undone.
    draft.commit = match draft.cause {
        Cause::AutomaticRollback { .. } => None,
        Cause::Rollback { .. }
            if draft.requester.is_some() || is_set_by_hand(env.live, "rollbackTo") =>
        {
            None
        }
        _ => source_commit::find(env).await,
    };

    let status = old.and_then(|old| {
        mesh.status.as_ref().filter(|_| reported_number(mesh) == Some(shown_number(old, mesh)))
    });
    draft.previous_outcome = old.map(|old| {
        status.map_or(RevisionOutcome::Progressing, |status| RevisionOutcome::so_far(old, status))
    });
    (draft.previous_failure_of, draft.previous_failure) =
        old.and_then(|old| old.failure(status)).unzip();
    draft.previous_states =
        old.filter(|old| old.rollout.is_some()).map(|old| old.progress.states.clone());
}
