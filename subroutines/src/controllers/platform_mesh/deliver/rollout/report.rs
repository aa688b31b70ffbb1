//! What the status says about the rollouts.

use std::collections::BTreeMap;
use std::time::Instant;

use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Soaking, Waiting};
use platform_mesh_api::{ComponentState, RolloutPhase, RolloutStatus};

use crate::base::some_of;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::InForce;
use crate::model::content::Revision;
use crate::model::controls::RolloutSettings;
use crate::model::rollout::Rollouts;
use crate::object::Key;
use crate::runtime::Blocked;

#[derive(Clone, Default)]
pub(crate) struct RolloutReport {
    pub status: Option<RolloutStatus>,
    /// Each member's state, until all members are done.
    pub members: BTreeMap<Key, RolloutState>,
    /// Says that a rollout is halted, and stays so until someone acts.
    pub stalled: Option<Blocked>,
    /// A soak time or a timeout is running, so a rollout will go on or halt by itself.
    pub is_active: bool,
    /// Set while components wait for their turn, with the time at which a step is due if nothing changes.
    pub next_step: Option<Option<Instant>>,
    pub states: ComponentStates,
}

/// Also returns why the subroutine's condition is False, if a rollout is open.
pub(super) fn report(
    env: &Env<'_>,
    in_force: &InForce,
    rollouts: &Rollouts,
) -> (RolloutReport, Option<Blocked>) {
    let (revision, halt) = (&in_force.revision, rollouts.halt());
    let mut report = RolloutReport {
        status: status(rollouts, halt.as_ref().map(|(_, cause)| cause)),
        ..RolloutReport::default()
    };
    if rollouts.progress().is_complete() {
        return (report, None);
    }
    report.members = rollouts.members().map(|(key, state)| (key.clone(), state)).collect();
    let waits = BTreeMap::from_iter(rollouts.waits());
    for (key, _) in report.members.iter().filter(|(_, state)| **state == Waiting) {
        let why = waits.get(key).map_or("the component waits for its turn", String::as_str);
        report.states.report(key, ComponentState::Progressing, why);
    }
    for key in report.members.keys() {
        if let Some(crash) = rollouts.progress().crash_of(key) {
            report.states.report(key, ComponentState::Failed, crash);
        }
    }
    let Some((number, cause)) = halt else {
        let open = Blocked::waiting(how_far(revision.number, &report.members, &waits));
        return (report, Some(open));
    };

    let mut halt = Blocked::failed(format!("the rollout of revision {number} is halted: {cause}"));
    let spec = &env.mesh.spec;
    let rolls_back = spec.rollback_to.is_none()
        && RolloutSettings::of(spec).is_ok_and(|settings| settings.rolls_back);
    // `revision` has the states that the Plan subroutine has seen.
    let mut culprits = revision
        .members()
        .filter(|(key, member, _)| {
            rolls_back && !member.is_reversed && report.members[*key] == Failed
        })
        .peekable();
    let first = culprits.peek().map(|(key, ..)| *key);
    if culprits.any(|(_, _, seen_by_plan)| seen_by_plan != Failed) {
        // The next pass's Plan subroutine records the rollback.
        env.applier.reader.signal().trigger_now();
    } else {
        halt.message.extend(first.map(|culprit| {
            format!(
                "; there is no automatic rollback, because {}",
                why_not_back(revision, culprit, &report.members)
            )
        }));
        // What OCM is about to bring may be the fix.
        report.stalled = in_force.changing.is_empty().then(|| halt.clone());
    }
    (report, Some(halt))
}

fn status(rollouts: &Rollouts, halt: Option<&String>) -> Option<RolloutStatus> {
    let (revision, undone) = (&rollouts.revision, rollouts.revision.failures.last());
    if revision.rollout.is_none() && undone.is_none() {
        return None;
    }
    let states = revision.members().zip(&rollouts.progress().states.0);
    let going_back = Vec::from_iter(
        states.filter(|((_, member, _), _)| member.is_reversed).map(|(_, state)| *state),
    );
    let phase = match rollouts.progress().is_complete() {
        _ if halt.is_some() => RolloutPhase::Halted,
        false if going_back.iter().any(|state| *state != Done) => RolloutPhase::RollingBack,
        false => RolloutPhase::Progressing,
        true if going_back.is_empty() => RolloutPhase::Complete,
        true => RolloutPhase::RolledBack,
    };
    Some(RolloutStatus {
        revision: revision.number,
        phase,
        back_to: revision.copy_of().or(undone.map(|failure| failure.back_to)),
        message: halt.or(undone.map(|failure| &failure.message)).cloned().unwrap_or_default(),
    })
}

fn why_not_back(
    revision: &Revision,
    culprit: &Key,
    states: &BTreeMap<Key, RolloutState>,
) -> String {
    let stays = |key: &&Key| {
        states[*key] != Waiting
            && revision.content.enabled(key).is_some_and(|entry| entry.never_goes_back)
    };
    match [culprit].into_iter().chain(states.keys()).find(stays) {
        Some(key) => format!("{} has `automaticRollback: false`", key.name()),
        None => format!("{} has never run well, or going back would reinstall it", culprit.name()),
    }
}

fn how_far(
    number: i64,
    states: &BTreeMap<Key, RolloutState>,
    waits: &BTreeMap<&Key, String>,
) -> String {
    let with =
        |state| states.iter().filter(move |(_, own)| **own == state).map(|(key, _)| key.name());
    let mut parts = vec![format!(
        "revision {number} has reached {} of {} components",
        with(Done).count(),
        states.len()
    )];
    for (state, verb) in [(Moving, "moving"), (Soaking, "soaking")] {
        let names = some_of(with(state), ", ");
        parts.extend((!names.is_empty()).then(|| format!("{verb}: {names}")));
    }
    if parts.len() == 1 {
        parts.push(some_of(waits.iter().map(|(key, why)| format!("{}: {why}", key.name())), "; "));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
