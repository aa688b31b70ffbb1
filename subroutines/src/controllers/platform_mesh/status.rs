//! From what a pass found to the status. It is given the time.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PlatformMesh, PlatformMeshStatus, Reason,
    RolloutState,
};

use super::components::StatesByComponent;
use super::ending::{Completed, Stopped};
use super::revisions::shown_number;
use super::subroutines::rollout::RolloutOutput;
use crate::base::text::clipped;
use crate::model::content::{Cause, Revision};
use crate::object::Key;
use crate::runtime::Blocked;
use crate::runtime::conditions::Conditions;

/// A thousand of these must fit in one object.
const MAX_COMPONENT_MESSAGE: usize = 400;

pub(super) fn after_completed(
    mesh: &PlatformMesh,
    pass: Completed,
    states: StatesByComponent,
    now: Timestamp,
) -> PlatformMeshStatus {
    let before = mesh.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(&before.conditions, mesh.metadata.generation, now);
    for (subroutine, outcome) in &pass.outcomes {
        conditions.add(subroutine, outcome);
    }
    let mut blockers = pass.outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
    let cause = if mesh.spec.suspend {
        let held = blockers.find(|blocked| blocked.reason == Reason::Suspended);
        let detail = held.map_or("nothing has drifted", |blocked| &blocked.message);
        Some(Blocked::new(Reason::Suspended, format!("spec.suspend is set; {detail}")))
    } else {
        blockers.next().cloned()
    };
    let plan = pass.plan.unwrap_or_default();
    let halted = pass.rollout.as_ref().and_then(|it| it.stalled.clone());
    let stalled = plan.stalled.iter().cloned().chain(halted).chain(pass.health.stalled);
    let conditions = conditions.finish(cause.as_ref(), Blocked::any_of(stalled).err().as_ref());

    let mut status = PlatformMeshStatus {
        observed_generation: mesh.metadata.generation,
        observed_profile: pass.observed_profile,
        conditions,
        pins: pass.pins.unwrap_or(before.pins),
        last_ready_revision: pass.last_ready,
        last_handled_retry: pass.handled_retry,
        held_by_rollback: plan.is_held_by_rollback,
        plan: plan.waiting.map(|change| change.status()),
        kcp_workspaces: pass.workspaces.unwrap_or(before.kcp_workspaces),
        next_reconcile_time: None,
        // When the revisions cannot be read, what is known about them must not be wiped.
        ..before
    };
    if let Some(RolloutOutput { in_force, status: rollout, states: steps, .. }) = pass.rollout {
        let revision = &*in_force.revision;
        status.revision = Some(shown_number(revision, mesh));
        status.version = plan.version.or_else(|| revision.version_in_force(mesh.status.as_ref()));
        status.rolled_back_to = rolled_back_to(revision, mesh);
        status.rollout = rollout;
        let earlier = std::mem::replace(&mut status.components, components(Some(revision), states));
        add_progress(&mut status.components, &earlier, &steps, &pass.health.down, now);
    } else if status.revision.is_none() {
        status.components = components(None, states);
    }
    status.ready_components = ready_components(&status.components);
    status
}

fn rolled_back_to(revision: &Revision, mesh: &PlatformMesh) -> Option<i64> {
    match revision.cause {
        Cause::Rollback { to } if revision.failed.is_some() => Some(to),
        _ => mesh.spec.rollback_to.filter(|to| *to == shown_number(revision, mesh)),
    }
}

fn ready_components(components: &[ComponentStatus]) -> Option<String> {
    let ready = components.iter().filter(|it| it.state == ComponentState::Ready).count();
    (!components.is_empty()).then(|| format!("{ready}/{}", components.len()))
}

/// Adds where each component is in the rollout, and since when it fails. One that has failed goes on
/// failing for as long as its release is `down`, also through a new attempt or a pause.
fn add_progress(
    components: &mut [ComponentStatus],
    earlier: &[ComponentStatus],
    steps: &BTreeMap<Key, RolloutState>,
    down: &BTreeSet<Key>,
    now: Timestamp,
) {
    let key_of = |it: &ComponentStatus| Key::new(&it.namespace, &it.name);
    let failing = earlier.iter().filter_map(|it| Some((it.failing_since.clone()?, key_of(it))));
    let mut failing: BTreeMap<Key, Time> = failing.map(|(since, key)| (key, since)).collect();
    // The server stores whole seconds.
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    for component in components {
        let key = key_of(component);
        component.rollout = steps.get(&key).copied();
        let has_timed_out = component.rollout == Some(RolloutState::Failed) && down.contains(&key);
        component.failing_since = match failing.remove(&key) {
            since if component.state == ComponentState::Failed || has_timed_out => {
                since.or(Some(now.clone()))
            }
            since => since.filter(|_| down.contains(&key)),
        };
    }
}

/// The old status, with the cause in its conditions.
pub(super) fn after_stopped(
    mesh: &PlatformMesh,
    stopped: Stopped,
    states: StatesByComponent,
    now: Timestamp,
) -> PlatformMeshStatus {
    let mut status = mesh.status.clone().unwrap_or_default();
    let (subroutine, cause) = match stopped {
        Stopped::UnreadableSpec(cause) => (Some(ConditionType::Profile.as_str()), cause),
        Stopped::FinalizerNotWritten(cause) => (None, cause),
        Stopped::TeardownNotDone(subroutine, cause) => {
            // Only what is left is shown.
            status.components = components(None, states);
            status.ready_components = ready_components(&status.components);
            (Some(subroutine), cause.about("the deletion waits"))
        }
    };
    let mut conditions = Conditions::new(&status.conditions, mesh.metadata.generation, now);
    match subroutine {
        Some(subroutine) => conditions.add(subroutine, &Err(cause.clone())),
        None => conditions.keep_earlier(),
    }
    PlatformMeshStatus {
        observed_generation: mesh.metadata.generation,
        observed_profile: None,
        conditions: conditions.finish(Some(&cause), None),
        ..status
    }
}

/// Whether nothing has changed but the list of what is awaited.
pub(super) fn is_only_progress(before: &PlatformMeshStatus, after: &PlatformMeshStatus) -> bool {
    fn gist(it: &Condition) -> (&str, &str, Option<&str>) {
        let is_progress =
            [Reason::Stopped, Reason::Error].map(Reason::as_str).contains(&&*it.reason);
        (&it.type_, &it.reason, (!is_progress).then_some(&it.message))
    }
    after.condition(ConditionType::Ready).is_none_or(|ready| ready.status != "True")
        && before.observed_profile == after.observed_profile
        && before.held_by_rollback == after.held_by_rollback
        && (&before.rollout, &before.last_handled_retry)
            == (&after.rollout, &after.last_handled_retry)
        && (before.observed_generation, before.revision, &before.plan)
            == (after.observed_generation, after.revision, &after.plan)
        && before.conditions.iter().map(gist).eq(after.conditions.iter().map(gist))
}

fn components(revision: Option<&Revision>, mut states: StatesByComponent) -> Vec<ComponentStatus> {
    let in_force = revision.map(|revision| &revision.content.components);
    let recorded =
        in_force.into_iter().flatten().filter(|(_, it)| !it.is_disabled).map(|(key, _)| key);
    let keys: BTreeSet<Key> = recorded.chain(states.keys()).cloned().collect();
    let describe = |key: Key| {
        let (state, message) =
            states.remove(&key).unwrap_or((ComponentState::Ready, String::new()));
        let version = in_force.and_then(|all| all.get(&key)).map(|it| it.version.clone());
        ComponentStatus {
            name: key.name().to_owned(),
            namespace: key.namespace().to_owned(),
            version: version.unwrap_or_default(),
            state,
            message: clipped(message, MAX_COMPONENT_MESSAGE),
            rollout: None,
            failing_since: None,
        }
    };
    keys.into_iter().map(describe).collect()
}
