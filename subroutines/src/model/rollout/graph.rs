//! A revision's components in the order of their dependencies, and which of them a halt holds.
//!
//! Components go by their index here, so that a step over a thousand components takes microseconds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use platform_mesh_api::RolloutState::{self, Done, Failed, Waiting};

use crate::model::content::{Member, Progress, Revision};
use crate::model::health::Readiness;
use crate::model::workload::Crash;
use crate::object::Key;

/// What the cluster shows of a component.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Observation {
    pub readiness: Readiness,
    /// The objects are not yet what the revision asks for, so `readiness` is about earlier content.
    pub is_behind: bool,
    /// Someone has paused the source or the release, or the cluster with the workloads does not answer.
    pub is_paused: bool,
    /// The server has refused the latest write.
    pub is_refused: bool,
    /// A failure from before the latest write is over, although the release may have failed anew.
    pub is_past_old_failure: bool,
    /// Flux is still at work on earlier content, for at most this long.
    pub busy_for: Option<Duration>,
    /// What is wrong with an object that the release has installed.
    pub cause: Option<String>,
    pub crash: Option<Crash>,
    /// The component is Ready only because a grace is running.
    pub is_shaky: bool,
    /// Why the component must not move, whatever the strategy.
    pub objection: Option<&'static str>,
}

impl Observation {
    pub(super) fn has_failed(&self) -> bool {
        self.readiness.failure().is_some()
    }

    pub(super) fn is_up(&self) -> bool {
        !self.is_behind && self.readiness.is_up()
    }
}

/// All components, changed or not, since an order can lead through a component that stays as it is.
#[derive(Default)]
pub(super) struct Graph {
    /// Each component comes after its dependencies.
    pub nodes: Vec<GraphNode>,
    pub index: BTreeMap<Key, usize>,
    /// The order in which components start if `maxParallel` lets only some: by their steps in the plan.
    pub order: Vec<usize>,
}

pub(super) struct GraphNode {
    pub key: Key,
    pub dependencies: Vec<usize>,
    /// A dependant's wave is never below that of its dependencies.
    pub wave: i64,
    /// With its place in `Progress::states`.
    pub member: Option<(Member, usize)>,
}

impl GraphNode {
    pub fn state(&self, progress: &Progress) -> Option<RolloutState> {
        progress.states.0.get(self.member.as_ref()?.1).copied()
    }

    pub fn is_unfinished(&self, progress: &Progress) -> bool {
        self.state(progress).is_some_and(|state| state != Done)
    }

    pub fn is_reversed(&self) -> bool {
        self.member.as_ref().is_some_and(|(member, _)| member.is_reversed)
    }

    pub fn rollouts(&self) -> impl Iterator<Item = i64> {
        self.member.iter().flat_map(|(member, _)| member.rollouts.iter().copied())
    }

    /// Whether a failure of `culprit` holds this component if it waits: the two share a rollout, or the component
    /// is in a later wave and was waiting when the culprit failed.
    pub fn is_behind(&self, culprit: &Self, progress: &Progress) -> bool {
        let failed_in = || Some(progress.trials.get(&culprit.key)?.failure.as_ref()?.revision);
        !self.is_reversed()
            && (self.rollouts().any(|own| culprit.rollouts().any(|other| other == own))
                || (self.wave > culprit.wave && self.rollouts().next() <= failed_in()))
    }
}

/// Why a waiting component cannot move until someone acts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hold {
    /// The component with this index has failed.
    Halt(usize),
    /// The component with this index has a bar.
    Bar(usize),
}

impl Graph {
    pub fn of(revision: &Revision) -> Self {
        let components = &revision.content.components;
        let mut members = BTreeMap::from_iter(
            revision
                .members()
                .zip(0..)
                .map(|((key, member, _), place)| (key, (member.clone(), place))),
        );
        let mut graph = Self::default();
        let mut entered = BTreeSet::new();
        // A chain may be as long as the platform is large, so the search keeps its own stack.
        let mut stack = Vec::from_iter(components.iter().rev());
        while let Some(&(key, entry)) = stack.last() {
            if entered.insert(key) {
                let dependencies = entry.depends_on.iter().filter(|key| !entered.contains(key));
                stack.extend(dependencies.filter_map(|key| components.get_key_value(key)));
                continue;
            }
            stack.pop();
            if !entry.is_disabled && !graph.index.contains_key(key) {
                // Entries of different ages can form a cycle, which loses one edge here, or have waves that do not fit.
                let dependencies = Vec::from_iter(
                    entry.depends_on.iter().filter_map(|key| graph.index.get(key).copied()),
                );
                let wave = dependencies
                    .iter()
                    .map(|index| graph.nodes[*index].wave)
                    .fold(entry.rollout_wave, i64::max);
                graph.index.insert(key.clone(), graph.nodes.len());
                graph.nodes.push(GraphNode {
                    key: key.clone(),
                    dependencies,
                    wave,
                    member: members.remove(key),
                });
            }
        }
        let mut depths = Vec::<usize>::new();
        for node in &graph.nodes {
            depths.push(
                node.dependencies.iter().map(|index| depths[*index] + 1).max().unwrap_or_default(),
            );
        }
        graph.order = graph.index.values().copied().collect();
        graph.order.sort_by_key(|index| depths[*index]);
        graph
    }

    /// For each component: what `pick` gives for one of its dependencies, near or far.
    pub fn among_dependencies<T: Copy>(&self, pick: impl Fn(usize) -> Option<T>) -> Vec<Option<T>> {
        let mut found: Vec<Option<T>> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            found.push(node.dependencies.iter().find_map(|index| pick(*index).or(found[*index])));
        }
        found
    }

    /// For each component: one of its dependants, near or far, that `is_it`.
    pub fn among_dependants(&self, is_it: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
        let mut found = vec![None; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(dependant) = is_it(index).then_some(index).or(found[index]) {
                node.dependencies
                    .iter()
                    .for_each(|dependency| found[*dependency] = Some(dependant));
            }
        }
        found
    }

    /// The components that have failed on their way forward.
    pub fn culprits(&self, progress: &Progress) -> Vec<usize> {
        let is_culprit =
            |node: &GraphNode| node.state(progress) == Some(Failed) && !node.is_reversed();
        (0..self.nodes.len()).filter(|index| is_culprit(&self.nodes[*index])).collect()
    }

    /// For each component that waits, what holds it. A retry under the `revision` in force lifts the bars that it is for.
    pub fn holds(&self, progress: &Progress, revision: i64) -> Vec<Option<Hold>> {
        let culprits = self.culprits(progress);
        let own = |(index, node): (usize, &GraphNode)| match node.state(progress)? {
            Failed if !node.is_reversed() => Some(Hold::Halt(index)),
            Waiting => {
                let bar = node.member.as_ref()?.0.bar.as_ref();
                let is_barred = bar
                    .is_some_and(|bar| !progress.was_retried(revision, &[&node.key, &bar.culprit]));
                let culprit = culprits
                    .iter()
                    .find(|culprit| node.is_behind(&self.nodes[**culprit], progress));
                culprit
                    .map(|culprit| Hold::Halt(*culprit))
                    .or(is_barred.then_some(Hold::Bar(index)))
            }
            _ => None,
        };
        let own = Vec::from_iter(self.nodes.iter().enumerate().map(own));
        let inherited = self.among_dependencies(|index| own[index]);
        let waits = |node: &GraphNode| node.state(progress) == Some(Waiting) && !node.is_reversed();
        let holds = self.nodes.iter().zip(own.iter().zip(inherited));
        holds.map(|(node, (own, inherited))| own.or(inherited).filter(|_| waits(node))).collect()
    }
}
