//! Notes the newest revision on the PlatformMesh, where a backup keeps it. A restored PlatformMesh
//! then knows which revision to wait for.

use platform_mesh_api::REVISION_ANNOTATION;

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::{InForce, RevisionMemory};
use crate::object::Kind;

/// It comes after the releases, so that it delays no edit.
pub(crate) async fn write(env: &Env<'_>, in_force: Option<&InForce>, memory: &RevisionMemory) {
    let Some(in_force) = in_force else { return };
    let (mesh, value) = (env.live, format!("{}@{}", in_force.revision.number, env.live.uid));
    if is_due(mesh.annotation(REVISION_ANNOTATION), &value, memory.has_recorded) {
        let (cluster, annotation) = (&env.context.runtime, (REVISION_ANNOTATION, &*value));
        // The applier logs a failure and sets the time of the next try. Nothing else depends on it.
        let _ = env.applier.set_annotation(cluster, Kind::PLATFORM_MESH, mesh, annotation).await;
    }
}

/// A PlatformMesh gets it with a new revision, so that a start of the operator writes nothing.
fn is_due(found: Option<&str>, desired: &str, has_recorded: bool) -> bool {
    found.map_or(has_recorded, |found| found != desired)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_kept_current_but_added_only_with_a_new_revision() {
        assert!(is_due(Some("1@old"), "1@new", false) && is_due(None, "2@new", true));
        assert!(!is_due(Some("1@new"), "1@new", true) && !is_due(None, "1@new", false));
    }
}
