//! Which objects and fields are the operator's, by their field managers.

use platform_mesh_api::PROVIDER_OWNER_ANNOTATION;
use serde_json::Value;

use crate::go_operator;
use crate::object::{Kind, Live, Ownership, STAMP_ANNOTATION};

/// The field manager of the writes that users' own Resources cause.
pub(crate) const RESOURCE_MANAGER: &str = "platform-mesh-operator-resources";

/// Whether `live` was created for the profile of some PlatformMesh.
pub(crate) fn is_from_a_profile(live: &Live) -> bool {
    live.managers_for(Kind::PLATFORM_MESH).next().is_some() || go_operator::made_for_profile(live)
}

/// Whether `live` was written for some PlatformMesh. An object that was taken over unchanged has none of the
/// operator's field managers.
pub(crate) fn is_from_a_platform(live: &Live) -> bool {
    is_from_a_profile(live) || go_operator::has_written(live)
}

/// Whether the operator has written `live`. A restore may replace an object's field managers, but keeps the
/// stamp annotation.
pub(crate) fn was_written_by_the_operator(live: &Live) -> bool {
    is_from_a_platform(live) || live.annotation(STAMP_ANNOTATION).is_some()
}

/// Whether `live` belongs to a Provider or a ManagedProvider, whose controllers alone write it.
pub(crate) fn belongs_to_provider(live: &Live) -> bool {
    live.annotation(PROVIDER_OWNER_ANNOTATION).is_some()
}

/// Whether the fields of `manager` on this object count as the operator's.
pub(crate) fn is_operator(live: &Live, manager: &str) -> bool {
    Kind::PLATFORM_MESH.has_manager(manager)
        || manager == RESOURCE_MANAGER
        || go_operator::is_go_manager(live, manager)
}

/// Who set which field of `content`, the decoded form of `live`.
pub(crate) fn ownership<'a>(live: &Live, content: &'a Value) -> Ownership<'a> {
    Ownership::of(content, |manager| is_operator(live, manager))
}

/// The field manager of the subcommands.
pub const CLI_MANAGER: &str = "platform-mesh-cli";

/// Whether only a subcommand, `kubectl edit` or `kubectl patch` has set this `field` of the spec of `live`.
pub(crate) fn is_set_by_hand(live: &Live, field: &str) -> bool {
    let is_a_hand =
        |manager: &str| [CLI_MANAGER, "kubectl-edit", "kubectl-patch"].contains(&manager);
    live.decode().is_ok_and(|object: Value| {
        let owners = Ownership::of(&object, is_a_hand).child("spec").child(field);
        owners.has_ours() && owners.other_manager().is_none()
    })
}
