//! From the outcomes of a pass to the status. Pure: it is given the time.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use platform_mesh_api::{
    ComponentState, ComponentStatus, ConditionType, PlatformMesh, PlatformMeshStatus, Reason,
};

use super::Pass;
use super::subroutine::Done;
use crate::apply::Halt;
use crate::object::Key;
use crate::revision::Cause;
use crate::text::clipped;

const MAX_MESSAGE: usize = 4096;
/// A thousand of these must fit in one object.
const MAX_COMPONENT_MESSAGE: usize = 400;

pub(super) fn after(pass: &Pass<'_>, now: Timestamp) -> PlatformMeshStatus {
    let mut conditions = Conditions::new(pass.mesh, now);
    for (type_, outcome) in &pass.outcomes {
        match outcome {
            Ok(Done(note)) => conditions.set(*type_, true, Reason::Complete, note),
            Err(halt) => conditions.set(*type_, false, halt.reason, &halt.message),
        }
    }
    let halts = || pass.outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err());
    let suspension = pass.mesh.spec.suspend.then(|| {
        let held = halts().find(|halt| halt.reason == Reason::Suspended);
        let detail = held.map_or("nothing has drifted", |halt| &halt.message);
        Halt::new(Reason::Suspended, format!("spec.suspend is set; {detail}"))
    });
    let stalled = Halt::any_of(pass.stalled.clone()).err();
    conditions.conclude(suspension.as_ref().or_else(|| halts().next()), stalled.as_ref());

    let before = pass.mesh.status.as_ref();
    let revision = pass.revision.as_ref().map(|revision| match revision.cause {
        Cause::Rollback { to } if pass.mesh.spec.rollback_to == Some(to) => to,
        _ => revision.number,
    });
    // When the revisions cannot be read, what is known about them must not be wiped.
    let is_blind = revision.is_none() && before.is_some_and(|before| before.revision.is_some());
    PlatformMeshStatus {
        observed_generation: pass.mesh.metadata.generation,
        observed_profile: pass.observed_profile.clone(),
        conditions: conditions.list,
        revision: revision.or(before.and_then(|before| before.revision)),
        last_ready_revision: pass.memory.record.last_ready,
        plan: pass.waiting.as_ref().map(|waiting| waiting.plan.status()),
        components: before
            .filter(|_| is_blind)
            .map_or_else(|| components(pass), |b| b.components.clone()),
        kcp_workspaces: (pass.workspaces.clone())
            .or_else(|| Some(before?.kcp_workspaces.clone()))
            .unwrap_or_default(),
        next_reconcile_time: None,
    }
}

/// The old status, with only the verdict changed: for when the chain does not run.
pub(super) fn halted(
    mesh: &PlatformMesh,
    step: Option<ConditionType>,
    halt: &Halt,
    now: Timestamp,
) -> PlatformMeshStatus {
    let before = mesh.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(mesh, now);
    step.inspect(|step| conditions.set(*step, false, halt.reason, &halt.message));
    conditions.conclude(Some(halt), None);
    PlatformMeshStatus {
        observed_generation: mesh.metadata.generation,
        observed_profile: None,
        conditions: conditions.list,
        ..before
    }
}

pub(super) fn components(pass: &Pass<'_>) -> Vec<ComponentStatus> {
    let in_force = pass.revision.as_ref().map(|revision| &revision.content.components);
    let keys: BTreeSet<&Key> =
        in_force.into_iter().flat_map(|c| c.keys()).chain(pass.components.keys()).collect();
    let describe = |key: &Key| {
        let (state, message) =
            pass.components.get(key).cloned().unwrap_or((ComponentState::Ready, String::new()));
        ComponentStatus {
            name: key.name().to_owned(),
            namespace: key.namespace().to_owned(),
            version: in_force
                .and_then(|c| c.get(key))
                .map(|c| c.version.clone())
                .unwrap_or_default(),
            state,
            message: clipped(message, MAX_COMPONENT_MESSAGE),
        }
    };
    keys.into_iter().map(describe).collect()
}

/// The only way to write a condition.
struct Conditions<'a> {
    mesh: &'a PlatformMesh,
    now: Time,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    fn new(mesh: &'a PlatformMesh, now: Timestamp) -> Self {
        // The server stores whole seconds, and the status must compare equal afterwards.
        let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
        Self { mesh, now, list: Vec::new() }
    }

    fn set(&mut self, type_: ConditionType, holds: bool, reason: Reason, message: &str) {
        let status = if holds { "True" } else { "False" };
        let before = self.mesh.status.as_ref().and_then(|status| status.condition(type_));
        let since = before
            .filter(|before| before.status == status)
            .map(|before| &before.last_transition_time);
        self.list.push(Condition {
            type_: type_.as_str().into(),
            status: status.into(),
            reason: reason.as_str().into(),
            message: clipped(message.to_owned(), MAX_MESSAGE),
            observed_generation: self.mesh.metadata.generation,
            last_transition_time: since.unwrap_or(&self.now).clone(),
        });
    }

    /// Adds `Ready`, and the kstatus condition that goes with it. `stalled` names the releases
    /// that their controller has given up on.
    fn conclude(&mut self, cause: Option<&Halt>, stalled: Option<&Halt>) {
        let Some(Halt { reason, message }) = cause else {
            return self.set(
                ConditionType::Ready,
                true,
                Reason::Complete,
                "all subroutines completed successfully",
            );
        };
        self.set(ConditionType::Ready, false, *reason, message);
        match stalled {
            _ if *reason == Reason::InvalidInput => {
                self.set(ConditionType::Stalled, true, *reason, message)
            }
            Some(stalled) => {
                self.set(ConditionType::Stalled, true, stalled.reason, &stalled.message)
            }
            None => self.set(ConditionType::Reconciling, true, *reason, message),
        }
    }
}
