//! Which releases belong to the platform, for the controller of users' own Resources.

use std::sync::Arc;

use super::profile::ProfileOutput;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::is_being_restored;
use crate::model::profile::ReleaseIndex;

/// `None` while the releases are not known. While the input is invalid, the latest valid input's index stays.
pub(crate) async fn of(env: &Env<'_>, input: &ProfileOutput) -> Option<Arc<ReleaseIndex>> {
    let current = input.blueprint.as_ref().ok().map(|blueprint| blueprint.release_index.clone());
    if !env.context.settings.enabled.deployment {
        return Some(Arc::new(placement_only(current.as_deref(), env.key().namespace())));
    }
    // Only the revision tells which Resources belong to a restored platform, so all Resources wait for it.
    if is_being_restored(env).await {
        return None;
    }
    let index = current.or_else(|| env.context.release_indexes.get(env.key()))?;
    Some(index.suspended(env.mesh.spec.suspend))
}

/// With delivery switched off the platform has no releases. Users' Resources still find their releases where
/// the profile, if there is one, puts releases.
fn placement_only(index: Option<&ReleaseIndex>, namespace: &str) -> ReleaseIndex {
    index.map_or_else(|| ReleaseIndex::empty(namespace), ReleaseIndex::without_ownership)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::profile::tests::blueprint;
    use crate::object::Key;

    #[test]
    fn without_delivery_the_namespaces_stay_and_nothing_is_the_platforms() {
        let profile = "components: {deploymentNamespace: apps, services: {a: {enabled: true}}}";
        let (index, resource) = (blueprint(profile).release_index, Key::new("home", "a-chart"));
        let placement = placement_only(Some(&index), "home");
        assert!(index.has_resource(&resource) && !placement.has_resource(&resource));
        assert_eq!(Vec::from_iter(placement.allowed_namespaces()), ["apps", "home"]);
    }
}
