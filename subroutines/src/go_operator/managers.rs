//! The Go operator's field managers, which tell its objects from other people's.

use serde_json::Value;

use crate::object::{Live, Ownership};

/// The Go operator's field manager for whatever a profile gives.
const PROFILE_MANAGER: &str = "platform-mesh-deployment";

/// The Go operator's plain updates bear the name of its binary, as the updates of many operators do.
const BINARY: &str = "manager";

/// kcp passes on the Go operator's writes through an export's virtual workspace under kcp's own name.
const VIRTUAL_WORKSPACE: &str = "kcp";

pub(super) fn is_distinctive_manager(manager: &str) -> bool {
    matches!(manager, PROFILE_MANAGER | "platform-mesh-operator" | "platform-mesh-kcp-setup")
        || manager.starts_with("platform-mesh-resource")
}

/// Whether the fields of `manager` on this object were written by the Go operator.
pub(crate) fn is_go_manager(live: &Live, manager: &str) -> bool {
    is_distinctive_manager(manager) || (manager == BINARY && made_for_profile(live))
}

pub(crate) fn has_written(live: &Live) -> bool {
    live.managers.iter().any(|manager| is_distinctive_manager(manager))
}

/// Whether the Go operator made the object for a profile, and not for a user's Resource.
pub(crate) fn made_for_profile(live: &Live) -> bool {
    live.has_manager(PROFILE_MANAGER)
}

/// Whether a ClusterRole or binding in kcp that is named like a connection's ServiceAccount is from
/// an older Go operator. Left in place, the object would keep the rights of that day whatever the
/// export becomes.
pub(crate) fn is_old_role(live: &Live) -> bool {
    // kcp annotates such roles, which makes kcp a second manager of the object.
    let has_only_go_rules = |object: Value| {
        let ownership = Ownership::of(&object, |manager| manager == BINARY);
        let mut fields = ["rules", "subjects"].into_iter().map(|field| ownership.child(field));
        fields.all(|field| field.other_manager().is_none())
    };
    live.has_manager(BINARY)
        && !live.has_manager_of_this_program()
        && live.decode().is_ok_and(has_only_go_rules)
}

/// Whether the Go operator made this Secret for a connection. Many operators use the same field
/// manager name, but their Secrets have an owner or other keys.
pub(crate) fn made_kubeconfig(secret: &Live) -> bool {
    let has_go_shape = |secret: Value| {
        secret["metadata"]["ownerReferences"].is_null()
            && secret["data"].as_object().is_some_and(|data| data.keys().eq(["kubeconfig"]))
    };
    secret.has_manager(BINARY) && secret.decode().is_ok_and(has_go_shape)
}

/// Whether the Go operator has reconciled this Provider or ManagedProvider, and so added its finalizers.
pub(crate) fn has_reconciled(owner: &Live) -> bool {
    let holds_a_finalizer = |owner: Value| {
        let ownership = Ownership::of(&owner, is_go_provider_manager);
        ownership.child("metadata").child("finalizers").has_ours()
    };
    has_provider_manager(owner) && owner.decode().is_ok_and(holds_a_finalizer)
}

/// Whether the Go operator writes as `manager` for providers. The name alone proves nothing.
pub(crate) fn is_go_provider_manager(manager: &str) -> bool {
    matches!(manager, BINARY | VIRTUAL_WORKSPACE)
}

fn has_provider_manager(live: &Live) -> bool {
    live.managers.iter().any(|manager| is_go_provider_manager(manager))
}

/// Whether the Go operator may have created this object for a provider. OCM's controller has the
/// same field manager, but only adds to objects that exist.
pub(crate) fn may_have_created(live: &Live) -> bool {
    let has_made_the_content = |object: Value| {
        let ownership = Ownership::of(&object, is_go_provider_manager);
        ["spec", "data"].into_iter().any(|field| ownership.child(field).is_created_by_us())
    };
    has_provider_manager(live) && live.decode().is_ok_and(has_made_the_content)
}

/// Whether the Go operator made this OCM Resource for a ManagedProvider. Such a Resource has the
/// same name as its Component and its Repository.
pub(crate) fn is_go_provider_resource(resource: &Live) -> bool {
    let has_one_name = |json: Value| {
        let names = [&json["spec"]["componentRef"]["name"], &json["spec"]["ocmConfig"][0]["name"]];
        names.into_iter().all(|name| name == resource.key.name())
    };
    may_have_created(resource) && resource.decode().is_ok_and(has_one_name)
}
