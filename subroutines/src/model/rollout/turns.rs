//! Whose turn it is, and why the other components wait.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::RolloutState::{Failed, Moving, Waiting};

use super::graph::{Graph, GraphNode, Hold, Observation};
use crate::model::content::Progress;
use crate::model::controls::RolloutSettings;

/// Each index is that of the component which is waited for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Now,
    Held(Hold),
    Objection(&'static str),
    Unfinished(usize),
    Down(usize),
    Wave(usize),
    InDoubt(usize),
    Paused,
    MaxParallel,
}

impl Turn {
    pub fn message(self, graph: &Graph) -> String {
        let name = |index: usize| graph.nodes[index].key.name();
        match self {
            Self::Now => "the component waits for its turn".into(),
            Self::Held(Hold::Halt(other)) => {
                format!("the rollout is halted, because {} has failed", name(other))
            }
            Self::Held(Hold::Bar(other)) => {
                let bar =
                    graph.nodes[other].member.as_ref().and_then(|(member, _)| member.bar.as_ref());
                let culprit = bar.map_or("another component", |bar| bar.culprit.name());
                format!(
                    "{} asks for the version or the value that has failed for {culprit}",
                    name(other)
                )
            }
            Self::Objection(why) => why.into(),
            Self::Unfinished(other) => format!("the component waits for {}", name(other)),
            Self::Down(other) => {
                format!("the component waits for {}, which is not Ready", name(other))
            }
            Self::Wave(other) => {
                format!("the component waits for {}, of an earlier wave", name(other))
            }
            Self::InDoubt(other) => {
                format!("the component waits until {} has recovered", name(other))
            }
            Self::Paused => "the component is paused".into(),
            Self::MaxParallel => "the component waits, as maxParallel is reached".into(),
        }
    }
}

/// The turn of each component that waits. `halting` are the rollouts that halt at a failure.
pub(super) fn turns(
    (graph, seen): (&Graph, &[Observation]),
    (progress, holds): (&Progress, &[Option<Hold>]),
    halting: &BTreeSet<i64>,
    settings: RolloutSettings,
) -> Vec<(usize, Turn)> {
    let nodes = &graph.nodes;
    let state = |index: usize| nodes[index].state(progress);
    let open_dependency =
        graph.among_dependencies(|index| match nodes[index].is_unfinished(progress) {
            true => Some(Turn::Unfinished(index)),
            false => (!seen[index].is_up()).then_some(Turn::Down(index)),
        });
    // A component that fails to go back must not keep the other components on the failed content.
    let is_going_back =
        |index: usize| nodes[index].is_reversed() && matches!(state(index), Some(Waiting | Moving));
    let open_dependant = graph.among_dependants(is_going_back);
    let moving_dependant =
        graph.among_dependants(|index| is_going_back(index) && state(index) == Some(Moving));

    let mut gates = Gates::default();
    for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.is_unfinished(progress)) {
        gates.add(index, node, (progress, &seen[index]), holds[index].is_some(), halting);
    }
    let mut turn_of = |index: usize| {
        let (node, own) = (&nodes[index], &seen[index]);
        let earlier = match node.is_reversed() {
            // Flux would not take the dependant back while this component is down, so neither would ever go.
            true if moving_dependant[index].is_some() && !own.readiness.is_up() => {
                return Turn::Now;
            }
            true => open_dependant[index].map(Turn::Unfinished).or(gates.later_wave(node)),
            false => holds[index]
                .map(Turn::Held)
                .or(open_dependency[index])
                .or_else(|| gates.earlier(node)),
        };
        match earlier {
            Some(turn) => turn,
            None if own.is_paused => Turn::Paused,
            None if gates.at_work >= settings.max_parallel => Turn::MaxParallel,
            None => {
                gates.at_work += 1;
                Turn::Now
            }
        }
    };
    // A rollback goes first, and from the far end.
    let waiting = || graph.order.iter().copied().filter(|index| state(*index) == Some(Waiting));
    let back = waiting().rev().filter(|index| nodes[*index].is_reversed());
    let all = back.chain(waiting().filter(|index| !nodes[*index].is_reversed()));
    let turn = |index: usize| match seen[index].objection {
        Some(why) => (index, Turn::Objection(why)),
        None if !settings.is_ordered => (index, Turn::Now),
        None => (index, turn_of(index)),
    };
    all.map(turn).collect()
}

/// What the unfinished components mean for the components that wait. Each wave comes with a component in it.
#[derive(Default)]
struct Gates {
    /// The lowest wave of each rollout.
    lowest: BTreeMap<i64, (i64, usize)>,
    /// The lowest wave of the upgrades that are under way, for which other rollouts wait too.
    lowest_upgrade: Option<(i64, usize)>,
    highest_going_back: Option<(i64, usize)>,
    /// For each rollout, a component that has moved and is not known to have got over a failure.
    in_doubt: BTreeMap<i64, usize>,
    at_work: usize,
}

impl Gates {
    fn add(
        &mut self,
        index: usize,
        node: &GraphNode,
        (progress, seen): (&Progress, &Observation),
        is_held: bool,
        halting: &BTreeSet<i64>,
    ) {
        let (place, state) = ((node.wave, index), node.state(progress));
        let is_moving = state == Some(Moving);
        self.at_work += usize::from(is_moving && !seen.is_paused && !seen.has_failed());
        if node.is_reversed() {
            self.highest_going_back =
                self.highest_going_back.max(Some(place).filter(|_| state != Some(Failed)));
            return;
        }
        let is_new = node.member.as_ref().is_some_and(|(member, _)| member.is_new);
        if !(is_new || is_held || state == Some(Failed)) {
            self.lowest_upgrade =
                Some(self.lowest_upgrade.map_or(place, |lowest| lowest.min(place)));
        }
        let is_in_doubt = is_moving
            && (seen.is_refused
                || progress.trials.get(&node.key).is_some_and(|trial| trial.has_old_failure));
        for rollout in node.rollouts() {
            self.lowest
                .entry(rollout)
                .and_modify(|lowest| *lowest = place.min(*lowest))
                .or_insert(place);
            if is_in_doubt && halting.contains(&rollout) {
                self.in_doubt.insert(rollout, index);
            }
        }
    }

    fn earlier(&self, node: &GraphNode) -> Option<Turn> {
        let lowest = node
            .rollouts()
            .filter_map(|rollout| self.lowest.get(&rollout).copied())
            .chain(self.lowest_upgrade)
            .min();
        let in_doubt = || {
            node.rollouts()
                .find_map(|rollout| self.in_doubt.get(&rollout).copied())
                .map(Turn::InDoubt)
        };
        lowest
            .filter(|(wave, _)| *wave < node.wave)
            .map(|(_, other)| Turn::Wave(other))
            .or_else(in_doubt)
    }

    fn later_wave(&self, node: &GraphNode) -> Option<Turn> {
        self.highest_going_back
            .filter(|(wave, _)| *wave > node.wave)
            .map(|(_, other)| Turn::Unfinished(other))
    }
}
