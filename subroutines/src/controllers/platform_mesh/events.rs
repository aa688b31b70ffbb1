//! The events that a change of the status calls for. They follow from the two statuses, so a
//! restart repeats none.

use platform_mesh_api::{ConditionType, PlatformMeshStatus, Reason};

use crate::go_operator;
use crate::runtime::apply::Event;
use crate::runtime::conditions;

pub(super) fn events(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<Event> {
    let mut events = Vec::new();
    if let (None, Some(warning)) =
        (go_operator::crd_warning(before), go_operator::crd_warning(after))
    {
        events.push(Event::warning("OutdatedCRD", warning));
    }
    for now in conditions::of_subroutines(&after.conditions) {
        let earlier = before.conditions.iter().find(|earlier| earlier.type_ == now.type_);
        let is_new_reason = earlier.is_none_or(|earlier| earlier.reason != now.reason);
        let is_new_message = earlier.is_none_or(|earlier| earlier.message != now.message);
        let is = |reason: Reason| now.reason == reason.as_str();
        let warning = |reason: Reason| Event::warning(reason.as_str(), &now.message);

        if is(Reason::AwaitingApproval) && (is_new_reason || plan_id(before) != plan_id(after)) {
            events.push(Event::normal(Reason::AwaitingApproval.as_str(), &now.message));
        } else if is(Reason::InvalidInput) && is_new_message {
            events.push(warning(Reason::InvalidInput));
        } else if is(Reason::Contested) && is_new_reason {
            events.push(warning(Reason::Contested));
        } else if is(Reason::Error) && is_new_reason {
            events.push(warning(Reason::Error));
        } else if is(Reason::Complete) && !now.message.is_empty() && is_new_message {
            if now.type_ == ConditionType::Profile.as_str() {
                events.push(Event::warning("ProfileWarning", &now.message));
            } else if now.type_ == ConditionType::Prune.as_str() {
                events.push(Event::warning("NotPruned", &now.message));
            }
        }
    }
    events
}

fn plan_id(status: &PlatformMeshStatus) -> Option<&str> {
    status.plan.as_ref().map(|plan| &*plan.id).or_else(|| go_operator::plan_id_in_message(status))
}
