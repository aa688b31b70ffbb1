//! `RolloutSubroutine`: decides which components move to the revision in force now. The later
//! subroutines get a revision in which the others are as they were before.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Soaking, Waiting};
use platform_mesh_api::{ComponentState, Reason, RolloutStatus};

use super::helm_release::Unwritten;
use super::release_health::PlatformHealth;
use crate::base::text::some_of;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::observe;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::model::content::{Component, RolloutRecord};
use crate::model::controls::RolloutSettings;
use crate::model::flux::AWAITING_CHART;
use crate::model::health::State;
use crate::model::rollout::{
    Advance, Clocks, Observation, PROGRESS_ANNOTATION, RetryRequest, RolloutProgress, Uptake,
    advance,
};
use crate::model::written::SAFEGUARD_FIELDS;
use crate::object::{Key, Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::apply::{Mode, PendingWrite};
use crate::runtime::chain::{self, Finished};

pub(crate) struct RolloutOutput {
    pub in_force: InForce,
    pub status: Option<RolloutStatus>,
    /// Of each member, until all are done.
    pub states: BTreeMap<Key, RolloutState>,
    /// Says that it is halted, and stays so until someone acts.
    pub stalled: Option<Blocked>,
    /// A soak time or a timeout is running, so it will go on or halt by itself.
    pub is_active: bool,
}

#[derive(Default)]
pub(crate) struct RolloutMemory {
    clocks: Clocks,
    /// The components for which a write failed in the pass before.
    refused: BTreeSet<Key>,
}

pub(crate) async fn run(
    env: &Env<'_>,
    in_force: &InForce,
    retry: Option<&RetryRequest>,
    memory: &mut RolloutMemory,
) -> Finished<RolloutOutput> {
    let (revision, mut in_force) = (in_force.revision.clone(), in_force.clone());
    let (Some(record), Some((before, secret))) = (&revision.rollout, in_force.rollout.take())
    else {
        let output = RolloutOutput {
            in_force,
            status: None,
            states: BTreeMap::new(),
            stalled: None,
            is_active: false,
        };
        return Finished { output, outcome: Ok(chain::Done::default()) };
    };
    let (look, trouble) = match look(env, (&in_force, record), (&before, &secret), retry, memory)
        .await
    {
        Ok(look) => (look, None),
        Err(blocked) => (Advance { progress: before.clone(), ..Advance::default() }, Some(blocked)),
    };
    report_components(env, &look);
    let progress = &look.progress;
    let state = |(key, state): (&Key, &RolloutState)| {
        (key.clone(), if look.soaking.contains(key) { Soaking } else { *state })
    };
    let states: BTreeMap<_, _> =
        progress.states.iter().filter(|_| !progress.is_complete()).map(state).collect();

    let may_roll_back =
        !record.is_reversed && RolloutSettings::of(&env.mesh.spec).is_ok_and(|it| it.rolls_back);
    let mut blocked = (!progress.is_complete())
        .then(|| Blocked::waiting(message(revision.number, &look, &states)));
    let mut stalled = None;
    if may_roll_back && progress.is_halted() && !before.is_halted() {
        // Plan records the rollback.
        env.applier.reader.signal().trigger_now();
    } else if let Some(blocked) = blocked.as_mut().filter(|_| progress.is_halted()) {
        if may_roll_back {
            blocked.message +=
                "; nothing can go back to a revision that was Ready without an uninstall";
        }
        // What OCM is about to bring may be the fix.
        stalled = in_force.changing.is_empty().then(|| blocked.clone());
    }

    let phase = progress.phase(record.is_reversed);
    let undone = revision.failed.as_ref().filter(|_| !progress.is_halted());
    let message = undone.map_or(&progress.failure, |failed| &failed.message).clone();
    let status = Some(RolloutStatus { revision: revision.number, phase, message });
    in_force.revision = progress.running(&revision).map_or(revision.clone(), Arc::new);
    let is_active = look.due.is_some() && !progress.is_halted();
    in_force.rollout = Some((look.progress, secret));
    let outcome =
        Blocked::any_of(trouble.into_iter().chain(blocked)).map(|()| chain::Done::default());
    Finished { output: RolloutOutput { in_force, status, states, stalled, is_active }, outcome }
}

/// Keeps for the next pass what only the later subroutines find out.
pub(crate) fn note(
    unwritten: Option<Unwritten>,
    health: &PlatformHealth,
    memory: &mut RolloutMemory,
) {
    memory.refused = unwritten.unwrap_or_default().refused;
    memory.clocks.note_failing(&health.failed);
}

/// Moves the rollout on, and stores how far it is before anything follows from that.
async fn look(
    env: &Env<'_>,
    (in_force, record): (&InForce, &RolloutRecord),
    (before, secret): (&RolloutProgress, &Live),
    retry: Option<&RetryRequest>,
    memory: &mut RolloutMemory,
) -> Result<Advance, Blocked> {
    let revision = &in_force.revision;
    if before.is_complete() {
        return Ok(Advance { progress: before.clone(), ..Advance::default() });
    }
    let settings = match RolloutSettings::of(&env.mesh.spec) {
        _ if env.applier.mode() == Mode::Observe => {
            Err(Blocked::new(Reason::Suspended, "the rollout waits for spec.suspend to end"))
        }
        settings => settings.map_err(|(path, why)| Blocked::invalid(format!("{path}: {why}"))),
    };
    // The time in which it stands still is no component's fault.
    let settings = settings.inspect_err(|_| memory.clocks = Clocks::default())?;

    let mut observed = BTreeMap::new();
    for (key, component) in revision.content.components.iter().filter(|(_, it)| !it.is_disabled) {
        // Writing an object that cannot be read gives the error, and the others need not wait for it.
        let unknown = Observation {
            uptake: Uptake::Progressing,
            is_written: false,
            is_paused: false,
            awaits_approval: false,
            is_refused: false,
        };
        let mut seen =
            observe_component(env, in_force, (key, component), before).await.unwrap_or(unknown);
        seen.is_refused = memory.refused.contains(key);
        observed.insert(key.clone(), seen);
    }
    // In a rollback that has not failed, a request is meant for the revision that was undone.
    let retry = retry.filter(|_| revision.failed.is_none() || before.is_halted());
    let look = advance(
        (&revision.content, record),
        before,
        settings,
        &observed,
        retry,
        &mut memory.clocks,
        Instant::now(),
    );
    if let Some(due) = look.due {
        env.wake_at(due);
    }
    if look.progress != *before {
        let annotation = (PROGRESS_ANNOTATION, &*look.progress.to_annotation());
        env.applier.set_annotation(&env.context.runtime, Kind::SECRET, secret, annotation).await?;
    }
    Ok(look)
}

async fn observe_component(
    env: &Env<'_>,
    in_force: &InForce,
    (key, component): (&Key, &Component),
    progress: &RolloutProgress,
) -> Result<Observation, Blocked> {
    let mut seen = observe_release(env, component).await?;
    match progress.states.get(key) {
        Some(Waiting) if progress.is_stored => seen.is_written = false,
        Some(state @ (Waiting | Moving | Failed)) => {
            check_written(env, in_force, component, *state, &mut seen).await?
        }
        Some(_) => {}
        None => seen.is_written = has_ever_been_written(env, in_force, component).await?,
    }
    Ok(seen)
}

/// A change of an earlier revision may never have arrived. Drift does not count.
async fn has_ever_been_written(
    env: &Env<'_>,
    in_force: &InForce,
    component: &Component,
) -> Result<bool, Blocked> {
    for object in component.objects() {
        if let Some(live) = env.get(object.target()).await?
            && let written = in_force.to_write(component, object, Some(&live)).object
            && env.pending_change(&written, &live).await?.is_some()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn observe_release(env: &Env<'_>, component: &Component) -> Result<Observation, Blocked> {
    let mut seen = Observation {
        uptake: Uptake::Up,
        is_written: true,
        is_paused: false,
        awaits_approval: false,
        is_refused: false,
    };
    let Some(release) = &component.release else { return Ok(seen) };
    seen.is_paused =
        env.get(release.target()).await?.is_some_and(|live| live.has_pause_annotation());
    seen.uptake = match observe::health(env, release.target()).await? {
        Some(health) if health.has_failed() => {
            Uptake::Failed(format!("{} failed: {}", health.object, health.cause()))
        }
        Some(health) if health.state.is_applied() => Uptake::Up,
        Some(health) if matches!(health.state, State::Suspended { .. }) => {
            seen.is_paused = !component.suspended;
            if component.suspended { Uptake::Up } else { Uptake::Progressing }
        }
        // The timeout is not for people.
        Some(health) if health.state == State::AwaitingApproval => {
            seen.awaits_approval = true;
            Uptake::Progressing
        }
        _ => Uptake::Progressing,
    };
    Ok(seen)
}

async fn check_written(
    env: &Env<'_>,
    in_force: &InForce,
    component: &Component,
    state: RolloutState,
    seen: &mut Observation,
) -> Result<(), Blocked> {
    for object in component.objects() {
        let live = env.get(object.target()).await?;
        // Its health is then that of its new source.
        let awaits_chart = live.as_ref().is_some_and(|it| it.annotation(AWAITING_CHART).is_some());
        // Fields that are still to be reclaimed do not count, and nor does a suspension.
        let written = in_force.to_write(component, object, live.as_ref()).object.reclaiming(None);
        let pending = env.applier.pending_write(&env.context.infra, &written).await?;
        // The safeguards of a first install change after its content has been written.
        let awaits_safeguards = |pending: &PendingWrite| {
            pending.touches_only(&SAFEGUARD_FIELDS)
                && live.as_ref().is_some_and(|live| written.was_written_to(live))
        };
        seen.is_written &= live.is_some()
            && (pending.as_ref().is_none_or(awaits_safeguards)
                || (awaits_chart && state != Waiting));
        seen.is_paused |= pending.is_some_and(|it| it.pause.is_some());
    }
    Ok(())
}

fn report_components(env: &Env<'_>, Advance { progress, waits, .. }: &Advance) {
    for key in progress.with_state(Waiting) {
        let why = waits.get(key).map_or("it waits for its turn", String::as_str);
        env.components.report(key, ComponentState::Progressing, why);
    }
}

fn message(
    number: i64,
    Advance { progress, waits, .. }: &Advance,
    states: &BTreeMap<Key, RolloutState>,
) -> String {
    if progress.is_halted() {
        return format!("the rollout of revision {number} is halted: {}", progress.failure);
    }
    let mut parts = vec![format!(
        "revision {number} has reached {} of {} components",
        progress.with_state(Done).count(),
        states.len()
    )];
    for (state, verb) in [(Moving, "moving"), (Soaking, "soaking")] {
        let names =
            some_of(states.iter().filter(|(_, it)| **it == state).map(|(key, _)| key.name()), ", ");
        parts.extend((!names.is_empty()).then(|| format!("{verb}: {names}")));
    }
    if parts.len() == 1 {
        parts.push(some_of(waits.iter().map(|(key, why)| format!("{}: {why}", key.name())), "; "));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
