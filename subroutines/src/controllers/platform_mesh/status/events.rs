//! The events for a change of the status. Events follow from the two statuses, so a restart repeats none.

use std::collections::BTreeSet;

use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PlatformMeshStatus, RolloutPhase, RolloutStatus,
};

use crate::base::some_of;
use crate::go_operator;
use crate::runtime::{Event, EventReason, of_subroutines};

const MAX_COMPONENT_EVENTS: usize = 10;

pub(crate) fn events(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<Event> {
    let mut events = Vec::new();
    if let (None, Some(warning)) =
        (go_operator::crd_warning(before), go_operator::crd_warning(after))
    {
        events.push(Event::new(EventReason::OutdatedCrd, warning));
    }
    for now in of_subroutines(&after.conditions) {
        let earlier = before.conditions.iter().find(|earlier| earlier.type_ == now.type_);
        let is_new_reason = earlier.is_none_or(|earlier| earlier.reason != now.reason);
        let is_new_message = earlier.is_none_or(|earlier| earlier.message != now.message);
        let is_news = |event: &Event| match event.reason {
            EventReason::AwaitingApproval => is_new_reason || plan_id(before) != plan_id(after),
            EventReason::InvalidInput => is_new_message,
            _ => is_new_reason,
        };
        events.extend(Event::of_condition(&now.reason, &now.message).filter(is_news));
        if now.status == "True" && !now.message.is_empty() && is_new_message {
            if now.type_ == ConditionType::Profile.as_str() {
                events.push(Event::new(EventReason::ProfileWarning, &now.message));
            } else if now.type_ == ConditionType::Prune.as_str() {
                events.push(Event::new(EventReason::NotPruned, &now.message));
            }
        }
    }
    events.extend(component_events(before, after));
    let newly_kept =
        after.kept_objects.iter().filter(|object| !before.kept_objects.contains(object));
    let objects = some_of(newly_kept, ", ");
    events.extend((!objects.is_empty()).then(|| {
        Event::new(
            EventReason::ObjectKept,
            format!("the operator keeps what a chart has dropped: {objects}"),
        )
    }));
    events.extend(rollout_events(before, after));
    events
}

fn component_events(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<Event> {
    let name = |component: &ComponentStatus| format!("{}/{}", component.namespace, component.name);
    let was_failing: BTreeSet<String> =
        before.components.iter().filter(|row| row.failing_since.is_some()).map(name).collect();
    let (mut failures, mut recoveries) = (Vec::new(), Vec::new());
    for component in
        after.components.iter().filter(|row| row.failing_since.is_some() || !was_failing.is_empty())
    {
        match (was_failing.contains(&name(component)), component.failing_since.is_some()) {
            (false, true) => {
                let verb = if component.state == ComponentState::Degraded {
                    "is degraded"
                } else {
                    "has failed"
                };
                failures.push(format!("{} {verb}: {}", name(component), component.message))
            }
            (true, false) => recoveries.push(format!("{} has recovered", name(component))),
            _ => {}
        }
    }
    let failures =
        at_most_a_few(failures).map(|message| Event::new(EventReason::ComponentFailed, message));
    failures
        .chain(
            at_most_a_few(recoveries)
                .map(|message| Event::new(EventReason::ComponentRecovered, message)),
        )
        .collect()
}

/// An outage of the registry fails every component, and each event is a write.
fn at_most_a_few(mut messages: Vec<String>) -> impl Iterator<Item = String> {
    let rest = messages.split_off(messages.len().min(MAX_COMPONENT_EVENTS));
    messages.into_iter().chain((!rest.is_empty()).then(|| rest.join("; ")))
}

fn rollout_events(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> Vec<Event> {
    let Some(RolloutStatus { revision, phase, back_to, message }) = &after.rollout else {
        return Vec::new();
    };
    let earlier =
        before.rollout.as_ref().filter(|old| old.revision == *revision).map(|old| old.phase);
    // After a restore there is no status, and what has ended long ago is no news.
    let has_ended = matches!(phase, RolloutPhase::Complete | RolloutPhase::RolledBack);
    if earlier == Some(*phase) || (has_ended && before.conditions.is_empty()) {
        return Vec::new();
    }
    let target = back_to.map_or("an earlier revision".into(), |to| format!("revision {to}"));
    let cause = if message.is_empty() { String::new() } else { format!(": {message}") };
    let of_revision = |what: &str| format!("the rollout of revision {revision} {what}");
    vec![match phase {
        RolloutPhase::Halted => {
            Event::new(EventReason::RolloutHalted, of_revision(&format!("is halted{cause}")))
        }
        RolloutPhase::RollingBack => {
            Event::new(EventReason::RollbackStarted, format!("going back to {target}{cause}"))
        }
        RolloutPhase::RolledBack => {
            Event::new(EventReason::RolledBack, format!("the platform is back at {target}"))
        }
        RolloutPhase::Complete => {
            Event::new(EventReason::RolloutCompleted, of_revision("is complete"))
        }
        _ if earlier.is_some() => Event::new(EventReason::RolloutResumed, of_revision("goes on")),
        _ => Event::new(EventReason::RolloutStarted, of_revision("has started")),
    }]
}

fn plan_id(status: &PlatformMeshStatus) -> Option<&str> {
    status.plan.as_ref().map(|plan| &*plan.id).or_else(|| go_operator::plan_id_in_message(status))
}
