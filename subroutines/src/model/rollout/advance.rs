//! Moving the open rollouts on: who is done, who has failed, and who starts. The caller gives the time.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Soaking, Waiting};

use super::RetryRequest;
use super::graph::{Graph, Hold, Observation};
use super::trial::{Evidence, Verdict};
use super::turns::{Turn, turns};
use crate::base::clipped;
use crate::model::content::{MemberFailure, Progress, Revision, Trial};
use crate::model::controls::RolloutSettings;
use crate::object::Key;

const MAX_FAILURE: usize = 600;
/// An outage fails every component, and the progress must still fit in a Secret.
const MAX_MESSAGES: usize = 20;

/// The open rollouts of a revision, with what was last seen of each component.
pub(crate) struct Rollouts {
    pub revision: Arc<Revision>,
    graph: Graph,
    seen: Vec<Observation>,
    /// A rollout that only installs does not halt: what a new component lacks is often still to come.
    halting: BTreeSet<i64>,
    progress: Progress,
    turns: Vec<(usize, Turn)>,
    /// The rollouts have stood still, or have not been looked at yet.
    pub is_resuming: bool,
}

/// A step that counts once its `progress` is stored.
pub(crate) struct Advance {
    pub progress: Progress,
    /// The components that get their new content now.
    pub started: Vec<Key>,
    /// When the next soak time or timeout ends.
    pub due: Option<Timestamp>,
    turns: Vec<(usize, Turn)>,
}

impl Rollouts {
    pub fn new(revision: Arc<Revision>) -> Self {
        let upgrades = revision.members().filter(|(_, member, _)| !member.is_new);
        let halting = upgrades.flat_map(|(_, member, _)| member.rollouts.iter().copied()).collect();
        let graph =
            if revision.progress.is_complete() { Graph::default() } else { Graph::of(&revision) };
        let seen = vec![Observation::default(); graph.nodes.len()];
        Self {
            progress: revision.progress.clone(),
            revision,
            graph,
            seen,
            halting,
            turns: Vec::new(),
            is_resuming: true,
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// `None` for a component that is in no open rollout.
    pub fn state(&self, key: &Key) -> Option<RolloutState> {
        self.graph.nodes[*self.graph.index.get(key)?].state(&self.progress)
    }

    /// Returns whether the observation is news.
    pub fn observe(&mut self, key: &Key, seen: Observation) -> bool {
        let index = self.graph.index.get(key);
        index.is_some_and(|index| {
            std::mem::replace(&mut self.seen[*index], seen) != self.seen[*index]
        })
    }

    /// `progress` comes from [`starting_point`](Self::starting_point). `retry` is a request that is new.
    pub fn advance(
        &self,
        progress: Progress,
        settings: RolloutSettings,
        retry: Option<&RetryRequest>,
        now: Timestamp,
    ) -> Advance {
        let mut step = Advance { progress, started: Vec::new(), due: None, turns: Vec::new() };
        self.resume(&mut step, retry, now);
        self.judge(&mut step, settings, now);
        let holds = self.graph.holds(&step.progress, self.revision.number);
        step.turns =
            turns((&self.graph, &self.seen), (&step.progress, &holds), &self.halting, settings);
        for (index, _) in Vec::from_iter(step.turns.extract_if(.., |(_, turn)| *turn == Turn::Now))
        {
            self.start(&mut step, index, now);
            step.wake_at(now.saturating_add(settings.timeout).ok());
        }
        step
    }

    pub fn commit(&mut self, step: Advance) {
        (self.progress, self.turns, self.is_resuming) = (step.progress, step.turns, false);
    }

    /// The progress to go on from. A time in which the rollouts stood still is no component's fault. With another
    /// `mesh_uid` than before, the PlatformMesh was restored, and its components may be installed anew.
    pub fn starting_point(&self, mesh_uid: &str) -> Progress {
        let mut progress = self.progress.clone();
        if !self.is_resuming || progress.is_complete() {
            return progress;
        }
        let before = std::mem::replace(&mut progress.mesh_uid, mesh_uid.into());
        for (node, seen) in self.graph.nodes.iter().zip(&self.seen) {
            let (Some((_, place)), Some(state @ (Moving | Done))) =
                (&node.member, node.state(&progress))
            else {
                continue;
            };
            if before != mesh_uid && !before.is_empty() && !seen.is_up() {
                progress.states.0[*place] = Moving;
                progress.trials.insert(
                    node.key.clone(),
                    Trial { is_restored: true, has_soaked: state == Done, ..Trial::default() },
                );
            } else if let Some(trial) =
                progress.trials.get_mut(&node.key).filter(|_| seen.is_behind)
            {
                trial.since = None;
            }
        }
        progress
    }

    /// Lets failed components try again, and notices the components that have moved without a record.
    fn resume(&self, step: &mut Advance, retry: Option<&RetryRequest>, now: Timestamp) {
        let nodes = &self.graph.nodes;
        for (index, (node, seen)) in nodes.iter().zip(&self.seen).enumerate() {
            let progress = &step.progress;
            let holds_none = || {
                !nodes.iter().any(|other| {
                    other.state(progress) == Some(Waiting) && other.is_behind(node, progress)
                })
            };
            let has_crashed = || progress.crash_of(&node.key).is_some();
            let moves = match node.state(progress) {
                Some(Waiting) => !seen.is_behind,
                Some(Failed) => {
                    retry.is_some_and(|retry| {
                        retry.covers(&node.key) || !(seen.has_failed() || has_crashed())
                    }) || (seen.is_up() && !has_crashed() && (node.is_reversed() || holds_none()))
                }
                _ => false,
            };
            if moves {
                self.start(step, index, now);
            }
        }
    }

    fn judge(&self, step: &mut Advance, settings: RolloutSettings, now: Timestamp) {
        let (nodes, before) = (&self.graph.nodes, step.progress.clone());
        let is_on_its_way =
            |index: usize| nodes[index].state(&before) == Some(Moving) && !self.seen[index].is_up();
        let queued = self.graph.among_dependencies(|index| is_on_its_way(index).then_some(()));
        let rollouts_with = |state| {
            let members = nodes.iter().filter(|node| node.state(&before) == Some(state));
            BTreeSet::from_iter(members.flat_map(|node| node.rollouts()))
        };
        let under_way =
            &(&rollouts_with(Waiting) | &rollouts_with(Moving)) - &rollouts_with(Failed);
        for (index, (node, seen)) in nodes.iter().zip(&self.seen).enumerate() {
            let (Some((member, place)), Some(state)) = (&node.member, node.state(&before)) else {
                continue;
            };
            let trials = &mut step.progress.trials;
            let verdict = match (state, seen.readiness.failure()) {
                (Done, Some(cause))
                    if !member.is_reversed && !member.rollouts.is_disjoint(&under_way) =>
                {
                    Verdict::failed(&node.key, seen, cause)
                }
                (Failed, _) => {
                    trials.entry(node.key.clone()).or_default().note(seen, now);
                    continue;
                }
                (Moving, _) => {
                    let first = || Trial {
                        has_old_failure: seen.has_failed() && seen.is_behind,
                        ..Trial::default()
                    };
                    let is_new = step.started.contains(&node.key);
                    let trial = trials.entry(node.key.clone()).and_modify(|trial| {
                        trial.has_old_failure &= is_new || !seen.is_past_old_failure
                    });
                    let (is_reversed, is_queued) =
                        (member.is_reversed, !member.is_reversed && queued[index].is_some());
                    trial.or_insert_with(first).judge(&Evidence {
                        key: &node.key,
                        seen,
                        is_reversed,
                        is_queued,
                        settings,
                        now,
                    })
                }
                _ => continue,
            };
            let is_crash = matches!(verdict, Verdict::Crashed(_));
            match verdict {
                Verdict::Open(due) => step.wake_at(due),
                Verdict::Done => {
                    step.progress.states.0[*place] = Done;
                    trials.remove(&node.key);
                }
                // The soak time begins anew.
                Verdict::Crashed(_) if member.rollouts.is_disjoint(&self.halting) => {
                    step.wake_at(now.saturating_add(settings.soak).ok())
                }
                Verdict::Failed(_) if member.rollouts.is_disjoint(&self.halting) => {}
                Verdict::Failed(cause) | Verdict::Crashed(cause) => {
                    let is_told = trials
                        .values()
                        .filter(|trial| trial.failure.is_some())
                        .nth(MAX_MESSAGES)
                        .is_none();
                    let message = if is_told { clipped(cause, MAX_FAILURE) } else { String::new() };
                    let failure =
                        Some(MemberFailure { revision: self.revision.number, message, is_crash });
                    trials.insert(node.key.clone(), Trial { failure, ..Trial::default() });
                    step.progress.states.0[*place] = Failed;
                }
            }
        }
    }

    fn start(&self, step: &mut Advance, index: usize, now: Timestamp) {
        let node = &self.graph.nodes[index];
        if let Some((_, place)) = node.member {
            step.progress.states.0[place] = Moving;
            step.progress.trials.insert(node.key.clone(), Trial::starting(&self.seen[index], now));
            step.started.push(node.key.clone());
        }
    }

    /// Each member with its state as users see it.
    pub fn members(&self) -> impl Iterator<Item = (&Key, RolloutState)> {
        self.revision.members().zip(&self.progress.states.0).map(|((key, ..), state)| {
            let is_up =
                || self.progress.trials.get(key).is_some_and(|trial| trial.ready_since.is_some());
            (key, if *state == Moving && is_up() { Soaking } else { *state })
        })
    }

    /// Why each waiting component waits.
    pub fn waits(&self) -> impl Iterator<Item = (&Key, String)> {
        self.turns
            .iter()
            .map(|(index, turn)| (&self.graph.nodes[*index].key, turn.message(&self.graph)))
    }

    /// The rollout that does not go on unless someone acts, and why.
    pub fn halt(&self) -> Option<(i64, String)> {
        let newest = self.progress.newest_failure();
        let mut failed =
            self.graph.nodes.iter().filter(|node| node.state(&self.progress) == Some(Failed));
        if let Some(node) = failed.find(|node| newest.is_none_or(|(key, _)| *key == node.key)) {
            let message = newest
                .map_or_else(|| format!("{} has failed", node.key), |(_, it)| it.message.clone());
            return Some((
                node.member.as_ref()?.0.blamed_rollout()?.min(self.revision.number),
                message,
            ));
        }
        let (_, bar) =
            self.turns.iter().find(|(_, turn)| matches!(turn, Turn::Held(Hold::Bar(_))))?;
        Some((self.revision.number, bar.message(&self.graph)))
    }

    /// Whether the removal of `component` waits: for the end of its own rollout, for any rollout that is under
    /// way, or for a dependant that has yet to move.
    pub fn delays_removal(&self, component: &Key) -> bool {
        let origins = self.revision.rollout.iter().flat_map(|record| &record.origins);
        let own = origins
            .filter(|(_, origin)| origin.removed.contains_key(component))
            .map(|(number, _)| *number)
            .next_back();
        let is_held = |index: usize| {
            self.turns.iter().any(|(own, turn)| *own == index && matches!(turn, Turn::Held(_)))
        };
        self.graph.nodes.iter().enumerate().any(|(index, node)| {
            let (Some((member, _)), Some(state)) = (&node.member, node.state(&self.progress))
            else {
                return false;
            };
            let needs_it = state == Waiting
                && member
                    .before
                    .as_ref()
                    .is_some_and(|before| before.depends_on.contains(component));
            let is_own = own.is_some_and(|own| member.rollouts.contains(&own));
            state != Done
                && (is_own || needs_it || (state != Failed && !member.is_new && !is_held(index)))
        })
    }
}

impl Advance {
    fn wake_at(&mut self, time: Option<Timestamp>) {
        self.due = self.due.into_iter().chain(time).min();
    }
}
