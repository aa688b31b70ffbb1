//! The order of a rollout that has yet to begin, for a plan.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::RolloutState::{Moving, Waiting};
use platform_mesh_api::{ImpactType, PlatformMesh};
use serde::Serialize;

use super::begin;
use super::order::Order;
use crate::model::content::Revision;
use crate::model::controls::RolloutSettings;
use crate::model::revision::{History, Plan};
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

/// The steps of `change`, if `mesh` asks for an ordered rollout and a component has to move.
pub fn preview(
    mesh: &PlatformMesh,
    in_force: Option<&Revision>,
    history: &History,
    change: &Plan,
    flags: &KcpSettings,
) -> Option<RolloutSteps> {
    RolloutSettings::of(&mesh.spec).ok().filter(|it| it.is_ordered && !change.is_empty())?;
    let is_reversed = mesh.spec.rollback_to.is_some();
    let record = begin(mesh, (in_force, history), &change.content, is_reversed, flags)?;
    let order = Order::new(&change.content, is_reversed);
    let mut sequence = order.sequence.clone();
    sequence.sort_by_key(|key| order.wave(key));

    // For each component, the first step that may follow it, and the members that stand for it.
    let (mut after, mut found) =
        (BTreeMap::<&Key, (usize, BTreeSet<&Key>)>::new(), RolloutSteps::default());
    let (mut wave, mut wave_starts) = (i64::MIN, 0);
    for key in sequence {
        if std::mem::replace(&mut wave, order.wave(key)) != wave {
            wave_starts = found.steps.len();
        }
        let earlier = order.prerequisites(key).iter().filter_map(|it| after.get(it));
        let earliest = earlier.clone().map(|(step, _)| *step).max().unwrap_or_default();
        let awaited: BTreeSet<&Key> = earlier.flat_map(|(_, members)| members).copied().collect();
        let step = match record.members.get(key).map(|member| member.state) {
            Some(Waiting) => {
                found.edges.extend(awaited.iter().map(|it| ((*it).clone(), key.clone())));
                earliest.max(wave_starts)
            }
            Some(Moving) => 0,
            _ => {
                after.insert(key, (earliest, awaited));
                continue;
            }
        };
        found.steps.resize(found.steps.len().max(step + 1), Vec::new());
        found.steps[step].push(key.clone());
        after.insert(key, (earliest.max(step + 1), [key].into()));
    }
    found.steps.iter_mut().for_each(|step| step.sort());
    let removed = change.impacts.iter().filter(|it| it.type_ == ImpactType::Removal);
    found.removals = removed.map(|impact| impact.object.key.clone()).collect();
    Some(found).filter(|it| !it.steps.is_empty())
}
