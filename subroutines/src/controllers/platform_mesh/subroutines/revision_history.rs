//! Deletes the revision Secrets that a new revision has pushed out of the history.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::object::Kind;

/// It comes after the releases, so that it delays no edit.
pub(crate) async fn trim(env: &Env<'_>, in_force: Option<&InForce>) {
    for secret in in_force.into_iter().flat_map(|in_force| &in_force.expired) {
        // The applier logs a failure, and a Secret that stays goes with the next revision.
        let _ = env.applier.delete_quietly(&env.context.runtime, Kind::SECRET, secret).await;
    }
}
