//! `onFailure: Rollback`: recording the revision that undoes a halted rollout.

use platform_mesh_api::RolloutState;
use std::collections::BTreeSet;

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::{RevisionProgress, Revisions};
use crate::model::content::Revision;
use crate::model::controls::RolloutSettings;
use crate::model::rollout;
use crate::object::Key;
use crate::runtime::Blocked;

/// Records the rollback if it is due and a component can go back. A rollback needs no valid input.
pub(super) async fn record(
    env: &Env<'_>,
    revisions: &mut Revisions<'_>,
    progress: RevisionProgress,
) -> Result<(), Blocked> {
    let spec = &env.mesh.spec;
    if spec.rollback_to.is_none()
        && RolloutSettings::of(spec).is_ok_and(|settings| settings.rolls_back)
        && let Some(failed) = revisions.in_force.clone()
        && failed.progress.has(RolloutState::Failed)
    {
        let (staying, flags) = (not_yet_removed(env, &failed).await?, &env.context.settings.kcp);
        if let Some(next) = rollout::undo(env.mesh, &failed, &staying, flags) {
            revisions.append(env, next.into(), progress).await?;
        }
    }
    Ok(())
}

/// The components whose removal waits for the end of the rollout.
async fn not_yet_removed(env: &Env<'_>, revision: &Revision) -> Result<BTreeSet<Key>, Blocked> {
    let mut found = BTreeSet::new();
    for entry in revision.retired.iter().filter(|entry| entry.object.kind.is_release()) {
        let live = env.access().get_if_installed(&entry.object).await?;
        if live.is_some_and(|live| entry.is(&live, revision.created) && !live.deleting)
            && !revision.content.components.values().any(|component| component.replaces(entry))
        {
            found.insert(entry.component.clone());
        }
    }
    Ok(found)
}
