//! What the OcmResource subroutine reads. While these inputs stay the same, so does the subroutine's result,
//! and an edit of Helm values need not go through the Resources again.

use std::any::Any;
use std::sync::{Arc, Weak};

use crate::controllers::platform_mesh::env::Env;
use crate::model::profile::Blueprint;
use crate::object::Live;

/// The cache has one allocation for each version of an object, so addresses tell versions apart.
pub(super) struct OcmInputs {
    components: Weak<dyn Any + Send + Sync>,
    resources: Vec<Weak<Live>>,
    ocm_components: Vec<Weak<Live>>,
    /// The UIDs of all PlatformMeshes, since another PlatformMesh may own a Resource.
    peers: String,
}

impl OcmInputs {
    /// `None` if the Resources cannot be read.
    pub async fn read(env: &Env<'_>, blueprint: &Blueprint) -> Option<Self> {
        let (resources, ocm_components) = futures::join!(
            env.survey().candidates(blueprint),
            env.survey().ocm_components(blueprint)
        );
        Some(Self {
            components: Arc::downgrade(&blueprint.components) as _,
            resources: resources.ok()?.iter().map(Arc::downgrade).collect(),
            ocm_components: ocm_components.iter().map(Arc::downgrade).collect(),
            peers: env.applier.peers().all().iter().map(|mesh| mesh.uid.as_str()).collect(),
        })
    }

    /// What a user's own Resource gives also depends on the Helm values, and on the revisions.
    pub fn has_no_user_resource(&self, blueprint: &Blueprint) -> bool {
        let is_unbound = |live: Arc<Live>| blueprint.user_binding(&live).is_none();
        self.resources.iter().all(|weak| weak.upgrade().is_some_and(is_unbound))
    }
}

impl PartialEq for OcmInputs {
    fn eq(&self, other: &Self) -> bool {
        self.components.ptr_eq(&other.components)
            && are_same(&self.resources, &other.resources)
            && are_same(&self.ocm_components, &other.ocm_components)
            && self.peers == other.peers
    }
}

fn are_same(some: &[Weak<Live>], others: &[Weak<Live>]) -> bool {
    some.iter().map(Weak::as_ptr).eq(others.iter().map(Weak::as_ptr))
}
