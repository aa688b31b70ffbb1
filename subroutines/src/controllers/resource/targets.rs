//! Which release each Resource sets versions in, and whether it may.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::go_operator;
use crate::model::managers::{belongs_to_provider, is_from_a_profile};
use crate::model::ocm::{ResolvedArtifact, Role};
use crate::model::profile::ReleaseIndex;
use crate::model::release;
use crate::object::{Key, Live, ObjectRef};
use crate::runtime::{Event, EventReason};
use crate::settings::{Settings, Tenancy};

/// A Resource that names a release.
pub(super) struct UserResource {
    pub resource: Arc<Live>,
    pub role: Role,
    /// What the Resource has resolved.
    pub resolved: Option<Arc<ResolvedArtifact>>,
    /// The Resource had a result, and OCM is resolving it again or has failed to.
    pub is_in_doubt: bool,
    /// A profile declares the Resource, and aims it at a release outside the platform.
    pub is_in_a_profile: bool,
    /// The Resource's namespace has a PlatformMesh.
    pub is_beside_a_mesh: bool,
    /// A PlatformMesh in the Resource's namespace has `pinChartDigests: false`.
    pub pulls_by_tag: bool,
}

#[derive(Default)]
pub(super) struct Targets {
    pub releases: BTreeMap<ObjectRef, Vec<UserResource>>,
    /// The Resources that are refused, each with the event that says why.
    pub warnings: Vec<(Arc<Live>, Event)>,
}

pub(super) struct Platforms {
    /// The index of each PlatformMesh in a namespace, or `None` until that PlatformMesh's profile is read.
    by_namespace: BTreeMap<String, Vec<Option<Arc<ReleaseIndex>>>>,
    indexes: BTreeMap<Key, Arc<ReleaseIndex>>,
    tenancy: Tenancy,
}

impl Platforms {
    pub fn new<'a>(
        meshes: impl Iterator<Item = &'a Key>,
        indexes: BTreeMap<Key, Arc<ReleaseIndex>>,
        tenancy: Tenancy,
    ) -> Self {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for mesh in meshes {
            by_namespace
                .entry(mesh.namespace().to_owned())
                .or_default()
                .push(indexes.get(mesh).cloned());
        }
        Self { by_namespace, indexes, tenancy }
    }

    pub fn targets(&self, resources: Vec<Arc<Live>>, settings: &Settings) -> Targets {
        let mut targets = Targets::default();
        for resource in resources.into_iter().filter(|resource| !resource.deleting) {
            match self.target(&resource, settings) {
                Ok(Some((release, input))) => {
                    targets.releases.entry(release).or_default().push(input)
                }
                Ok(None) => {}
                Err(warning) => targets.warnings.push((resource, warning)),
            }
        }
        targets
    }

    /// Returns `None` for a Resource that this controller must not act on.
    fn target(
        &self,
        resource: &Arc<Live>,
        settings: &Settings,
    ) -> Result<Option<(ObjectRef, UserResource)>, Event> {
        let key = &resource.key;
        let beside = self.by_namespace.get(key.namespace()).map_or(&[][..], Vec::as_slice);
        // A profile that is not known yet may have the Resource, or its release.
        if beside.iter().any(Option::is_none) {
            return Ok(None);
        }
        let maker = beside.iter().flatten().find(|index| index.has_resource(key));
        let is_active = match maker {
            Some(maker) => !maker.is_suspended,
            None if belongs_to_provider(resource)
                || go_operator::is_go_provider_resource(resource) =>
            {
                false
            }
            None => !is_from_a_profile(resource) && settings.handles(resource),
        };
        if !is_active {
            return Ok(None);
        }

        let view = resource.as_resource();
        let role = view.role.as_ref().map_err(|why| Event::new(EventReason::InvalidInput, *why))?;
        let Some(role) = role else { return Ok(None) };
        let target = match maker.or(beside.iter().flatten().next()) {
            Some(index) => index.resolve_target(key, role),
            None => ReleaseIndex::empty(key.namespace()).resolve_target(key, role),
        };
        let Some(need) = role.need(target.technology) else { return Ok(None) };
        if maker.is_some() && target.is_platform {
            return Ok(None);
        }

        let name = target.release;
        let tenant = self.tenancy.tenant(key.namespace());
        if let Some(Err(why)) = tenant.map(|tenant| tenant.check_namespace(name.namespace())) {
            return Err(Event::new(
                EventReason::Refused,
                format!("the Resource names {name}, and {why}"),
            ));
        }
        if !target.allowed_by_default && !settings.render.allow_cross_namespace_resources {
            return Err(Event::new(
                EventReason::Refused,
                format!(
                    "the Resource names {name} in another namespace, which needs --allow-cross-namespace-resources"
                ),
            ));
        }
        let has_release = |index: &&Arc<ReleaseIndex>| index.resolve_target(key, role).is_platform;
        if let Some(platform) = self.indexes.values().find(has_release) {
            if !self.tenancy.may_reach(key.namespace(), &platform.home) {
                return Err(Event::new(
                    EventReason::Refused,
                    format!("{name} is not the tenant's"),
                ));
            }
            let Role::Chart { .. } = role else { return Ok(None) };
            return Err(Event::new(
                EventReason::Refused,
                format!("the chart of {name} comes from the profile"),
            ));
        }
        let Some(kind) = release::for_user_resources(target.technology) else { return Ok(None) };
        let answer = view.answer(need);
        let is_in_doubt = answer.as_ref().is_err_and(|unresolved| unresolved.was_resolved);
        let input = UserResource {
            resource: resource.clone(),
            role: role.clone(),
            resolved: answer.ok(),
            is_in_doubt,
            is_in_a_profile: maker.is_some(),
            is_beside_a_mesh: !beside.is_empty(),
            pulls_by_tag: beside.iter().flatten().any(|index| index.pulls_by_tag),
        };
        Ok(Some((ObjectRef { kind, key: name }, input)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::profile::tests::blueprint;
    use crate::model::revision::tests::profile;

    /// What becomes of a Resource beside a platform that has the release `a`.
    fn target(artifact: &str, release: &str, is_profile_known: bool) -> String {
        let mesh = Key::new("home", "mesh");
        let index =
            is_profile_known.then(|| (mesh.clone(), blueprint(&profile(&["a"], 1)).release_index));
        let annotations = json!({"artifact": artifact, "repo": "oci", "for": release});
        let name = if artifact == "chart" { release } else { "own" };
        let metadata = json!({"namespace": "home", "name": name, "annotations": annotations});
        let resource = Arc::new(Live::from_value(&json!({"metadata": metadata})).unwrap());
        let platforms =
            Platforms::new([&mesh].into_iter(), index.into_iter().collect(), Tenancy::default());
        match platforms.target(&resource, &Settings::default()) {
            Ok(Some((release, _))) => release.to_string(),
            Ok(None) => "nothing".into(),
            Err(warning) => warning.reason.name(),
        }
    }

    #[test]
    fn a_platforms_release_is_left_to_its_chain() {
        assert_eq!(target("image", "b", true), "HelmRelease home/b");
        assert_eq!(target("image", "a", true), "nothing");
        assert_eq!(target("chart", "a", true), "Refused");
    }

    #[test]
    fn nothing_is_written_beside_an_unknown_profile_or_in_another_namespace() {
        assert_eq!(target("image", "b", false), "nothing");
        assert_eq!(target("image", "elsewhere/b", true), "Refused");
    }
}
