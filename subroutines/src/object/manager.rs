//! Field managers. Objects carry no owner label, so these names are the proof of who wrote what.

use super::{Key, Live};
use crate::names::shortened;

const PLATFORM_PREFIX: &str = "platform-mesh-operator/";
const MAX_LENGTH: usize = 128;

/// The Go operator's manager for whatever the profile gives.
const GO_PROFILE_MANAGER: &str = "platform-mesh-deployment";

/// The Go operator's plain updates bear its binary's name, as many operators' do.
pub(crate) const GO_BINARY: &str = "manager";

/// Writes for users' own Resources.
pub(crate) const RESOURCE_MANAGER: &str = "platform-mesh-operator-resources";

/// The manager of a PlatformMesh's writes. It has no UID, so that a new PlatformMesh of the same
/// name adopts what the old one left.
pub(crate) fn manager_of(platform_mesh: &Key) -> String {
    shortened(&format!("{PLATFORM_PREFIX}{platform_mesh}"), MAX_LENGTH)
}

pub(super) fn is_go_manager(manager: &str) -> bool {
    matches!(manager, GO_PROFILE_MANAGER | "platform-mesh-operator" | "platform-mesh-kcp-setup")
        || manager.starts_with("platform-mesh-resource")
}

impl Live {
    /// The managers that stand for a PlatformMesh.
    pub(crate) fn platform_managers(&self) -> impl Iterator<Item = &str> {
        self.managers.iter().map(String::as_str).filter(|m| m.starts_with(PLATFORM_PREFIX))
    }

    pub(crate) fn has_manager(&self, manager: &str) -> bool {
        self.managers.iter().any(|m| m == manager)
    }

    /// Whether the Go operator has written it.
    pub(crate) fn is_from_go(&self) -> bool {
        self.managers.iter().any(|manager| is_go_manager(manager))
    }

    /// Whether the Go operator made it for a profile, and not for a user's Resource.
    pub(crate) fn is_from_go_profile(&self) -> bool {
        self.has_manager(GO_PROFILE_MANAGER)
    }

    /// Whether either operator made it for some profile.
    pub(crate) fn is_from_a_profile(&self) -> bool {
        self.is_from_go_profile() || self.platform_managers().next().is_some()
    }

    /// Whether `manager`'s fields on this object were written by either operator.
    pub(crate) fn is_operator(&self, manager: &str) -> bool {
        manager.starts_with(PLATFORM_PREFIX)
            || manager == RESOURCE_MANAGER
            || is_go_manager(manager)
            || (manager == GO_BINARY && self.is_from_go_profile())
    }
}
