//! Adds and removes the PlatformMesh's finalizer.

use platform_mesh_api::{DeletionPolicy, FINALIZER, PlatformMeshSpec};

use crate::controllers::platform_mesh::env::Env;
use crate::object::Kind;
use crate::runtime::cluster::{Failure, Fault};

pub(crate) async fn add(env: &Env<'_>) -> Result<(), Failure> {
    match with_ours(&env.mesh.spec, env.live.finalizers()) {
        Some(finalizers) => write(env, &finalizers).await,
        None => Ok(()),
    }
}

/// For a PlatformMesh that is being deleted.
pub(crate) fn is_teardown_due(env: &Env<'_>) -> bool {
    env.mesh.spec.deletion_policy == Some(DeletionPolicy::Delete)
        && without_ours(env.live.finalizers()).is_some()
}

pub(crate) async fn remove(env: &Env<'_>) -> Result<(), Failure> {
    let Some(finalizers) = without_ours(env.live.finalizers()) else { return Ok(()) };
    match write(env, &finalizers).await {
        Err(Failure { fault: Fault::Status(404), .. }) => Ok(()),
        written => written,
    }
}

/// Only a teardown needs one. Without it a PlatformMesh can be deleted while no operator runs.
fn with_ours(spec: &PlatformMeshSpec, finalizers: &[String]) -> Option<Vec<String>> {
    let is_needed = spec.deletion_policy == Some(DeletionPolicy::Delete) && !spec.suspend;
    let is_missing = !finalizers.iter().any(|name| name == FINALIZER);
    (is_needed && is_missing).then(|| [finalizers, &[FINALIZER.to_owned()]].concat())
}

/// `None` if ours is not among them.
fn without_ours(finalizers: &[String]) -> Option<Vec<String>> {
    let others: Vec<String> = finalizers.iter().filter(|it| *it != FINALIZER).cloned().collect();
    (others.len() < finalizers.len()).then_some(others)
}

async fn write(env: &Env<'_>, finalizers: &[String]) -> Result<(), Failure> {
    let cluster = &env.context.runtime;
    env.applier.set_finalizers(cluster, Kind::PLATFORM_MESH, env.live, finalizers).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_is_added_once_and_only_for_a_teardown() {
        let added =
            |spec, before: &[String]| with_ours(&serde_json::from_value(spec).unwrap(), before);
        let both = added(json!({"deletionPolicy": "Delete"}), &["other".into()]).unwrap();
        assert_eq!(both, ["other", FINALIZER]);
        assert_eq!(added(json!({"deletionPolicy": "Delete"}), &both), None);
        assert_eq!(added(json!({"deletionPolicy": "Delete", "suspend": true}), &[]), None);
        assert_eq!(added(json!({}), &[]), None);
    }

    #[test]
    fn every_copy_of_it_is_removed_and_no_other() {
        let before = [FINALIZER, "other", FINALIZER].map(String::from);
        assert_eq!(without_ours(&before).unwrap(), ["other"]);
        assert_eq!(without_ours(&["other".into()]), None);
    }
}
