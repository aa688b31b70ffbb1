//! Reading the OCM Resources of a platform, and what they have resolved.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::owners::Survey;
use crate::go_operator;
use crate::model::owner::is_dropped_resource;
use crate::model::profile::Blueprint;
use crate::model::render::Resolutions;
use crate::object::{DesiredObject, Key, Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Failure, Scope};

impl Survey<'_> {
    /// What to write for one of the profile's Resources. Fails if someone else owns the Resource. A Resource
    /// that already asks what the profile asks needs no write, and so need not be ours.
    pub async fn resource_to_write(
        self,
        desired: &DesiredObject,
    ) -> Result<Cow<'_, DesiredObject>, Blocked> {
        let (applier, target) = (self.access.applier, desired.target());
        // Writing a Resource that cannot be read gives the error.
        let Ok(Some(live)) = self.access.get(target).await else {
            return Ok(Cow::Borrowed(desired));
        };
        let desired = go_operator::keep_signing_config(desired, &live)
            .map_or(Cow::Borrowed(desired), Cow::Owned);
        if !live.has_manager(applier.manager())
            && applier.pending_write(self.access.ocm, &desired).await?.is_some()
        {
            applier.check_is_ours(target, &self.owner_of(target.kind, &live).await?)?;
        }
        Ok(desired)
    }

    /// Every Resource in a namespace from which a Resource may set versions of the platform's releases.
    pub async fn candidates(self, blueprint: &Blueprint) -> Result<Vec<Arc<Live>>, Failure> {
        let (reader, mut found) = (&self.access.applier.reader, Vec::new());
        for namespace in blueprint.resource_namespaces() {
            found
                .extend(reader.list(self.access.ocm, Scope::all(Kind::RESOURCE), namespace).await?);
        }
        Ok(found)
    }

    /// The profile's Resources, and the users' Resources that may set versions of the platform's releases.
    pub async fn resources(self, blueprint: &Blueprint) -> Result<Vec<Arc<Live>>, Failure> {
        let mut found = self.candidates(blueprint).await?;
        if found.iter().any(|live| blueprint.user_binding(live).is_some()) {
            let history = self.history().await?;
            found.retain(|live| !is_dropped_resource(live, blueprint, &history));
        }
        Ok(found)
    }

    /// The OCM Components beside the PlatformMesh, if it follows any. RBAC may forbid listing Components.
    pub async fn ocm_components(self, blueprint: &Blueprint) -> Vec<Arc<Live>> {
        let Some(own) = blueprint.ocm_component() else { return Vec::new() };
        let (reader, scope) = (&self.access.applier.reader, Scope::all(Kind::OCM_COMPONENT));
        reader.list(self.access.ocm, scope, Some(own.namespace())).await.unwrap_or_default()
    }

    /// What `resources` have resolved. The `contested` Resources count as unresolved, since an answer or
    /// a pin would bring them into a revision, which would make them ours.
    pub async fn resolutions(
        self,
        blueprint: &Blueprint,
        resources: &[Arc<Live>],
        contested: &BTreeSet<&Key>,
    ) -> Resolutions {
        let ours =
            Vec::from_iter(resources.iter().filter(|live| !contested.contains(&live.key)).cloned());
        let components = self.ocm_components(blueprint).await;
        let platform = components.iter().find(|live| Some(&live.key) == blueprint.ocm_component());
        let mut resolutions = Resolutions::new(blueprint, &ours)
            .with_platform(platform.map(Arc::as_ref))
            .with_ocm_components(&components);
        for resource in contested {
            resolutions.withhold(resource);
        }
        resolutions
    }
}
