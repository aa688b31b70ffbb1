//! Notes the newest revision that has come up, for `status.lastReadyRevision`.

use super::release_health::PlatformHealth;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::InForce;

/// After a restart only the status knows it, and Plan must not delete that revision.
pub(crate) fn restore(env: &Env<'_>, last_ready: &mut Option<i64>) {
    if last_ready.is_none() {
        *last_ready = env.mesh.status.as_ref().and_then(|status| status.last_ready_revision);
    }
}

/// `is_delivered` says that every subroutine after Plan is done. What is wrong with a later input
/// does not matter. The health counts also with Wait switched off: a revision that has not come up
/// is none to go back to.
pub(crate) fn note(
    in_force: Option<&InForce>,
    health: &PlatformHealth,
    is_delivered: bool,
    last_ready: &mut Option<i64>,
) {
    let Some(InForce { revision, .. }) = in_force else { return };
    if is_delivered && health.blockers.is_empty() {
        *last_ready = Some(revision.number);
    } else if last_ready.is_none() {
        // A restore has lost the status.
        *last_ready = revision.last_ready;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::platform_mesh::revisions::tests::in_force;
    use crate::runtime::Blocked;

    #[test]
    fn a_revision_counts_once_it_is_delivered_and_its_releases_are_up() {
        let noted = |is_delivered, blockers| {
            let (health, mut last_ready) =
                (PlatformHealth { blockers, ..Default::default() }, Some(1));
            note(Some(&in_force(2, &["a"])), &health, is_delivered, &mut last_ready);
            last_ready
        };
        assert_eq!(noted(true, Vec::new()), Some(2));
        assert_eq!(noted(false, Vec::new()), Some(1));
        assert_eq!(noted(true, vec![Blocked::waiting("not ready")]), Some(1));
    }
}
