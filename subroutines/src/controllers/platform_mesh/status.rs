//! From what a pass found to the status. It is given the time.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PlatformMesh, PlatformMeshStatus, Reason,
};

use super::components::StatesByComponent;
use super::ending::{Completed, Stopped};
use super::revisions::{InForce, shown_number};
use crate::base::text::clipped;
use crate::model::content::Revision;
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
    let conditions =
        conditions.finish(cause.as_ref(), Blocked::any_of(pass.stalled).err().as_ref());

    let in_force = pass.plan.as_ref().and_then(|plan| plan.in_force.as_ref().ok());
    let version = match in_force {
        Some(InForce { revision, .. }) => {
            let confirmed = pass.plan.as_ref().and_then(|plan| plan.version.clone());
            confirmed.or_else(|| revision.version_in_force(mesh.status.as_ref()))
        }
        None => before.version,
    };
    let (revision, components) = match in_force.map(|it| &*it.revision) {
        Some(revision) => (Some(shown_number(revision, mesh)), components(Some(revision), states)),
        // When the revisions cannot be read, what is known about them must not be wiped.
        None if before.revision.is_some() => (before.revision, before.components),
        None => (None, components(None, states)),
    };
    PlatformMeshStatus {
        observed_generation: mesh.metadata.generation,
        observed_profile: pass.observed_profile,
        conditions,
        revision,
        version,
        pins: pass.pins.unwrap_or(before.pins),
        last_ready_revision: pass.last_ready,
        held_by_rollback: pass.plan.as_ref().is_some_and(|plan| plan.is_held_by_rollback),
        plan: pass.plan.and_then(|plan| plan.waiting).map(|change| change.status()),
        components,
        kcp_workspaces: pass.workspaces.unwrap_or(before.kcp_workspaces),
        next_reconcile_time: None,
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
        }
    };
    keys.into_iter().map(describe).collect()
}
