//! Which objects and fields are the operator's, by their field managers.

use platform_mesh_api::PROVIDER_OWNER_ANNOTATION;
use serde_json::Value;

use crate::go_operator;
use crate::object::{Kind, Live, Ownership, STAMP_ANNOTATION};

/// Writes for users' own Resources.
pub(crate) const RESOURCE_MANAGER: &str = "platform-mesh-operator-resources";

/// Whether it was made for the profile of some PlatformMesh.
pub(crate) fn is_from_a_profile(live: &Live) -> bool {
    live.managers_for(Kind::PLATFORM_MESH).next().is_some() || go_operator::made_for_profile(live)
}

/// Whether it was written for some PlatformMesh. An object that was taken over as it is has no
/// field manager of ours.
pub(crate) fn is_from_a_platform(live: &Live) -> bool {
    is_from_a_profile(live) || go_operator::has_written(live)
}

/// Whether the operator has written it. A restore may replace an object's field managers, but it
/// keeps the annotation of those that are stamped.
pub(crate) fn was_written_by_the_operator(live: &Live) -> bool {
    is_from_a_platform(live) || live.annotation(STAMP_ANNOTATION).is_some()
}

/// Whether it belongs to a Provider or a ManagedProvider, whose controllers alone write it.
pub(crate) fn belongs_to_provider(live: &Live) -> bool {
    live.annotation(PROVIDER_OWNER_ANNOTATION).is_some()
}

/// Whether the fields of `manager` on this object count as the operator's.
pub(crate) fn is_operator(live: &Live, manager: &str) -> bool {
    Kind::PLATFORM_MESH.has_manager(manager)
        || manager == RESOURCE_MANAGER
        || go_operator::is_its_manager(live, manager)
}

/// Who set which field of `content`, which is that of `live`.
pub(crate) fn ownership<'a>(live: &Live, content: &'a Value) -> Ownership<'a> {
    Ownership::of(content, |manager| is_operator(live, manager))
}
