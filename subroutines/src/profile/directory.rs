//! Which release a Resource steers, and whether it may.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Technology;
use crate::object::Key;
use crate::ocm::{Need, Role, Target};

/// The releases of one PlatformMesh, and where it puts those that it does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Directory {
    /// The PlatformMesh's namespace.
    pub home: String,
    /// The release namespaces, in the order in which a bare name is looked up.
    pub(super) namespaces: Vec<String>,
    /// Where a name that the profile lacks is looked for.
    pub(super) fallback: Option<String>,
    pub(super) technology: Technology,
    pub(super) components: BTreeMap<Key, Listing>,
    /// The profile's own Resources.
    pub(super) resources: BTreeSet<Key>,
    /// Its Resources then steer no one else's release either.
    pub is_suspended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Listing {
    pub technology: Technology,
    pub has_release: bool,
}

/// The release that a Resource aims at.
#[derive(Debug, PartialEq)]
pub(crate) struct Aim {
    pub release: Key,
    pub technology: Technology,
    /// Whether the PlatformMesh writes what the Resource would steer.
    pub is_platform: bool,
    /// Whether the Resource may steer it without `--allow-cross-namespace-resources`.
    pub is_near: bool,
}

/// A Resource that is an input to one of the platform's components.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Steer {
    pub resource: Key,
    pub release: Key,
    pub role: Role,
    pub need: Need,
}

impl Directory {
    /// For a namespace that has no PlatformMesh.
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

    /// The namespaces whose Resources may steer the platform's releases.
    pub fn near_namespaces(&self) -> BTreeSet<&str> {
        self.namespaces.iter().chain([&self.home]).map(String::as_str).collect()
    }

    pub fn aim(&self, resource: &Key, role: &Role) -> Aim {
        let is_beside = resource.namespace() == self.home;
        let Target { namespace, name } = role.release();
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
        let listing = self.components.get(&release);
        Aim {
            technology: listing.map_or(self.technology, |listing| listing.technology),
            is_platform: listing
                .is_some_and(|l| l.has_release || matches!(role, Role::Chart { .. })),
            is_near: release.namespace() == resource.namespace()
                || (is_beside && (listing.is_some() || release == placed())),
            release,
        }
    }

    /// How an image Resource steers the platform, if it does.
    pub fn steer(&self, resource: &Key, role: &Role, allow_far: bool) -> Option<Steer> {
        let Aim { release, technology, is_platform, is_near } = self.aim(resource, role);
        let counts = matches!(role, Role::Image(_)) && is_platform && (is_near || allow_far);
        let need = role.need(technology).filter(|_| counts)?;
        Some(Steer { resource: resource.clone(), release, role: role.clone(), need })
    }
}
