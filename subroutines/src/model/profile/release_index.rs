//! Which release a Resource sets versions in, and whether it may.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::model::ocm::{Need, ResourceTarget, Role};
use crate::model::technology::Technology;
use crate::object::Key;

/// The releases of one PlatformMesh, and where it puts the releases that it does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ReleaseIndex {
    pub home: String,
    /// The release namespaces, in the order in which a bare name is looked up.
    pub(super) namespaces: Vec<String>,
    /// Where a name that the profile lacks is looked for.
    pub(super) fallback: Option<String>,
    pub(super) technology: Technology,
    pub(super) components: BTreeMap<Key, IndexEntry>,
    /// The profile's own Resources.
    pub(super) resources: BTreeSet<Key>,
    /// While the PlatformMesh is suspended, its Resources set no versions in users' releases either.
    pub is_suspended: bool,
    /// `spec.pinChartDigests` is false, which also counts for users' Resources beside the PlatformMesh.
    pub pulls_by_tag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct IndexEntry {
    pub technology: Technology,
    pub has_release: bool,
}

/// The release that a Resource names.
#[derive(Debug, PartialEq)]
pub(crate) struct ResolvedTarget {
    pub release: Key,
    pub technology: Technology,
    /// Whether the PlatformMesh writes what the Resource would change.
    pub is_platform: bool,
    /// Whether the Resource may change the release without `--allow-cross-namespace-resources`.
    pub allowed_by_default: bool,
}

/// A Resource that is an input to one of the platform's components.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResourceBinding {
    pub resource: Key,
    pub release: Key,
    pub role: Role,
    pub need: Need,
}

impl ReleaseIndex {
    /// The index for a namespace that has no PlatformMesh.
    pub fn empty(namespace: &str) -> Self {
        Self { home: namespace.to_owned(), ..Self::default() }
    }

    /// The same placement, for a PlatformMesh that writes nothing.
    pub fn without_ownership(&self) -> Self {
        Self { components: BTreeMap::new(), resources: BTreeSet::new(), ..self.clone() }
    }

    pub fn suspended(mut self: Arc<Self>, is_suspended: bool) -> Arc<Self> {
        if self.is_suspended != is_suspended {
            Arc::make_mut(&mut self).is_suspended = is_suspended;
        }
        self
    }

    pub fn has_resource(&self, resource: &Key) -> bool {
        self.resources.contains(resource)
    }

    /// The namespaces whose Resources may set versions in the platform's releases.
    pub fn allowed_namespaces(&self) -> BTreeSet<&str> {
        self.namespaces.iter().chain([&self.home]).map(String::as_str).collect()
    }

    pub fn resolve_target(&self, resource: &Key, role: &Role) -> ResolvedTarget {
        let is_beside = resource.namespace() == self.home;
        let ResourceTarget { namespace, name } = role.release();
        let placed = || {
            let mut candidates = self.namespaces.iter().map(|namespace| Key::new(namespace, name));
            let listed = candidates.find(|key| self.components.contains_key(key));
            listed.unwrap_or_else(|| Key::new(self.fallback.as_ref().unwrap_or(&self.home), name))
        };
        let release = match namespace {
            Some(namespace) => Key::new(namespace, name),
            None if is_beside => placed(),
            None => Key::new(resource.namespace(), name),
        };
        let entry = self.components.get(&release);
        ResolvedTarget {
            technology: entry.map_or(self.technology, |entry| entry.technology),
            is_platform: entry.is_some_and(|l| l.has_release || matches!(role, Role::Chart { .. })),
            allowed_by_default: release.namespace() == resource.namespace()
                || (is_beside && (entry.is_some() || release == placed())),
            release,
        }
    }

    /// How an image Resource is an input to the platform, if it is.
    pub fn bind(
        &self,
        resource: &Key,
        role: &Role,
        allow_cross_namespace: bool,
    ) -> Option<ResourceBinding> {
        let ResolvedTarget { release, technology, is_platform, allowed_by_default } =
            self.resolve_target(resource, role);
        let counts = matches!(role, Role::Image(_))
            && is_platform
            && (allowed_by_default || allow_cross_namespace);
        let need = role.need(technology).filter(|_| counts)?;
        Some(ResourceBinding { resource: resource.clone(), release, role: role.clone(), need })
    }
}
