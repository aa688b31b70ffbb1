//! Tells the controller of users' own Resources which releases are this platform's.

use std::sync::Arc;

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::is_being_restored;
use crate::model::profile::{Blueprint, ReleaseIndex};

/// While the input is invalid, the index of the latest valid one stays.
pub(crate) async fn publish(env: &Env<'_>, blueprint: Option<&Arc<Blueprint>>) {
    let (indexes, mesh) = (&env.context.release_indexes, env.key());
    let current = blueprint.map(|blueprint| blueprint.release_index.clone());
    if !env.context.settings.enabled.deployment {
        indexes.set(mesh, Arc::new(placement_only(current.as_deref(), mesh.namespace())));
    } else if is_being_restored(env).await {
        // Without an index, the Resources beside it wait. Only the revision tells which are its own.
    } else if let Some(index) = current.or_else(|| indexes.get(mesh)) {
        indexes.set(mesh, index.suspended(env.mesh.spec.suspend));
    }
}

/// With delivery switched off the platform has no releases. Users' Resources still look for theirs
/// where the profile, if there is one, puts releases.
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
