//! Keeping an Application from taking the objects of another Application.
//!
//! Argo CD applies whatever a chart names, and later prunes what it has applied. So each Application gets a
//! sync option that makes such a sync fail, and loses the option while it may take the objects.

use serde_json::Value;

use super::{DesiredObject, FormerOwners, Kind, Live, Written, former_owners};
use crate::model::adoption;
use crate::model::argo::shared::{ALLOW_SHARED, SharedObject};
use crate::model::argo::status::FAIL_ON_SHARED;
use crate::model::release::application;

pub(crate) const SYNC_OPTIONS: &[&str] = &["spec", "syncPolicy", "syncOptions"];

/// The `desired` Application as it is to be written to `live`.
pub(crate) fn guarded(
    desired: &DesiredObject,
    live: Option<&Live>,
    former_owners: &dyn FormerOwners,
) -> Written {
    let with_guard = |contest| Written { object: desired.amended("guarded", add_guard), contest };
    // The conditions say nothing about the objects that an edit adds.
    let Some(live) = live.filter(|live| desired.was_written_to(live)) else {
        return with_guard(None);
    };
    let observed = application::observe(live);
    let shared = &observed.shared_objects;
    if shared.is_empty() {
        return with_guard(None);
    }
    let takes_nothing = has_guard(&desired.value());
    let is_left_over = |object: &SharedObject| {
        adoption::predecessor(live).as_ref() == Some(&object.application)
            || former_owners.has_left_release(&Kind::APPLICATION.at(&object.application))
    };
    let may_take = |object: &SharedObject| {
        former_owners::is_adopted(live, &object.id) || (!takes_nothing && is_left_over(object))
    };
    match shared.iter().find(|object| !may_take(object)) {
        Some(object) => {
            with_guard(Some(former_owners::contest(desired.target(), &object.id, object)))
        }
        None => Written { object: desired.amended("unguarded", remove_guard), contest: None },
    }
}

fn has_guard(application: &Value) -> bool {
    let options = application["spec"]["syncPolicy"]["syncOptions"].as_array();
    options.is_some_and(|options| options.contains(&FAIL_ON_SHARED.into()))
}

/// The user's own value of the option stays.
fn add_guard(application: &mut Value) {
    let Some(Value::Object(policy)) = application.pointer_mut("/spec/syncPolicy") else { return };
    if let Value::Array(options) = policy.entry("syncOptions").or_insert(Value::Array(Vec::new()))
        && !options.iter().any(|option| option == FAIL_ON_SHARED || option == ALLOW_SHARED)
    {
        options.push(FAIL_ON_SHARED.into());
    }
}

pub(crate) fn remove_guard(application: &mut Value) {
    if let Some(Value::Array(options)) = application.pointer_mut("/spec/syncPolicy/syncOptions") {
        options.retain(|option| option != FAIL_ON_SHARED);
    }
}
