//! The order of a rollout that has yet to begin, for a plan.

use std::collections::BTreeSet;

use platform_mesh_api::RolloutState::{Moving, Waiting};
use platform_mesh_api::{ImpactType, PlatformMesh};
use serde::Serialize;

use super::begin;
use super::graph::Graph;
use crate::model::content::{Cause, Revision};
use crate::model::controls::RolloutSettings;
use crate::model::revision::Plan;
use crate::object::Key;
use crate::settings::KcpSettings;

/// The order in which an ordered rollout would make a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutSteps {
    /// No component moves before one of an earlier step that it waits for.
    pub steps: Vec<Vec<Key>>,
    /// The releases that are removed after the last step.
    pub removals: Vec<Key>,
    /// Pairs of a component and one that waits for it.
    #[serde(skip)]
    pub edges: Vec<(Key, Key)>,
}

/// The steps of `plan`, if `mesh` asks for an ordered rollout and a component has to move.
pub fn preview(
    mesh: &PlatformMesh,
    in_force: Option<&Revision>,
    plan: &Plan,
    flags: &KcpSettings,
) -> Option<RolloutSteps> {
    RolloutSettings::of(&mesh.spec)
        .ok()
        .filter(|settings| settings.is_ordered && !plan.is_empty())?;
    let mut draft =
        plan.draft(mesh.spec.rollback_to.map_or(Cause::Change, |to| Cause::Rollback { to }));
    draft.number = in_force.map_or(1, |revision| revision.number + 1);
    begin(mesh, in_force, &mut draft, flags);
    let (Graph { nodes, .. }, is_reversed) = (Graph::of(&draft), draft.cause.is_rollback());
    let mut prerequisites = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for &dependency in &node.dependencies {
            let (later, earlier) =
                if is_reversed { (dependency, index) } else { (index, dependency) };
            prerequisites[later].push(earlier);
        }
    }
    let mut sequence = Vec::from_iter(0..nodes.len());
    sequence.sort_by_key(|index| nodes[*index].wave);
    if is_reversed {
        sequence.reverse();
    }

    // For each component, the first step that may follow it, and the members that stand for it.
    let mut after = vec![(0, BTreeSet::<&Key>::new()); nodes.len()];
    let (mut found, mut wave, mut wave_starts) = (RolloutSteps::default(), None, 0);
    for index in sequence {
        let node = &nodes[index];
        if wave.replace(node.wave) != Some(node.wave) {
            wave_starts = found.steps.len();
        }
        let earlier = prerequisites[index].iter().map(|earlier| &after[*earlier]);
        let earliest = earlier.clone().map(|(step, _)| *step).max().unwrap_or_default();
        let awaited = BTreeSet::from_iter(earlier.flat_map(|(_, members)| members).copied());
        let step = match node.state(&draft.progress) {
            Some(Waiting) => {
                found
                    .edges
                    .extend(awaited.iter().map(|other| ((*other).clone(), node.key.clone())));
                earliest.max(wave_starts)
            }
            Some(Moving) => 0,
            _ => {
                after[index] = (earliest, awaited);
                continue;
            }
        };
        found.steps.resize(found.steps.len().max(step + 1), Vec::new());
        found.steps[step].push(node.key.clone());
        after[index] = (earliest.max(step + 1), [&node.key].into());
    }
    found.steps.iter_mut().for_each(|step| step.sort());
    found.edges.sort();
    let removed = plan.impacts.iter().filter(|impact| impact.type_ == ImpactType::Removal);
    found.removals = removed.map(|impact| impact.object.key.clone()).collect();
    Some(found).filter(|found| !found.steps.is_empty())
}
