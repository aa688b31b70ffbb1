//! What the Resources' subroutine reads. While that stays the same, so does its result, and an edit
//! of Helm values need not go through the Resources again.

use std::any::Any;
use std::sync::{Arc, Weak};

use super::env::Env;
use crate::model::profile::Blueprint;
use crate::object::{Kind, Live};
use crate::runtime::cluster::{Failure, Scope};

/// The cache has one allocation for each version of an object, so addresses tell versions apart.
pub(super) struct OcmInputs {
    components: Weak<dyn Any + Send + Sync>,
    resources: Vec<Weak<Live>>,
    ocm_components: Vec<Weak<Live>>,
    /// The UIDs of all PlatformMeshes. Another may hold a Resource.
    peers: String,
}

impl OcmInputs {
    /// `None` if the Resources cannot be read.
    pub async fn read(env: &Env<'_>, blueprint: &Blueprint) -> Option<Self> {
        let (resources, ocm_components) =
            futures::join!(candidates(env, blueprint), ocm_components(env, blueprint));
        Some(Self {
            components: Arc::downgrade(&blueprint.components) as _,
            resources: resources.ok()?.iter().map(Arc::downgrade).collect(),
            ocm_components: ocm_components.iter().map(Arc::downgrade).collect(),
            peers: env.applier.peers().all().iter().map(|it| it.uid.as_str()).collect(),
        })
    }

    /// What a user's own Resource gives also depends on the Helm values, and on the revisions.
    pub fn are_all_that_counts(&self, blueprint: &Blueprint) -> bool {
        let is_no_users = |it: Arc<Live>| blueprint.user_binding(&it).is_none();
        self.resources.iter().all(|it| it.upgrade().is_some_and(is_no_users))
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

/// Every Resource in a namespace from which one may set versions of the platform's releases.
pub(super) async fn candidates(
    env: &Env<'_>,
    blueprint: &Blueprint,
) -> Result<Vec<Arc<Live>>, Failure> {
    let (reader, runtime, mut found) = (&env.applier.reader, &env.context.runtime, Vec::new());
    for namespace in blueprint.resource_namespaces() {
        found.extend(reader.list(runtime, Scope::all(Kind::RESOURCE), namespace).await?);
    }
    Ok(found)
}

/// The OCM Components beside the PlatformMesh, if it follows any. RBAC may leave them out.
pub(super) async fn ocm_components(env: &Env<'_>, blueprint: &Blueprint) -> Vec<Arc<Live>> {
    let Some(own) = blueprint.ocm_component() else { return Vec::new() };
    let (scope, runtime) = (Scope::all(Kind::OCM_COMPONENT), &env.context.runtime);
    env.applier.reader.list(runtime, scope, Some(own.namespace())).await.unwrap_or_default()
}

fn are_same(some: &[Weak<Live>], others: &[Weak<Live>]) -> bool {
    some.iter().map(Weak::as_ptr).eq(others.iter().map(Weak::as_ptr))
}
