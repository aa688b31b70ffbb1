//! Changes that would carry failed content past the records that keep it out.

use std::collections::{BTreeMap, BTreeSet};

use platform_mesh_api::PlatformMesh;
use platform_mesh_api::RolloutState::Waiting;

use super::records::culprits_of;
use super::retry::RetryRequest;
use crate::base::Digest;
use crate::model::content::{Content, Revision};
use crate::model::revision::Plan;
use crate::object::Key;

/// A halt, a bar, or a rollout that was undone.
struct Setback<'a> {
    suspects: BTreeSet<Digest>,
    culprits: Vec<&'a Key>,
    /// The components that do not get what the input asks for meanwhile.
    held: BTreeSet<&'a Key>,
}

/// The halts and the bars of the revision in force.
fn halts(in_force: &Revision) -> Vec<Setback<'_>> {
    let waiting = || in_force.members().filter(|(_, _, state)| *state == Waiting);
    let halts = culprits_of(in_force).into_iter().map(|culprit| Setback {
        suspects: culprit.suspects,
        culprits: vec![culprit.key],
        held: waiting().map(|(key, ..)| key).collect(),
    });
    let bars = waiting().filter_map(|(key, member, _)| {
        let suspects = member.bar.as_ref()?.suspects.clone();
        Some(Setback { suspects, culprits: Vec::new(), held: [key].into() })
    });
    halts.chain(bars).collect()
}

/// The components that `plan` moves, if a move would give a component what a failure keeps from it. A move does
/// not wait for its turn, and its successor has no record. All moves wait then, since they may depend on each other.
pub(crate) fn held_moves(mesh: &PlatformMesh, in_force: &Revision, plan: &Plan) -> BTreeSet<Key> {
    let moves =
        plan.impacts.iter().filter_map(|it| Some((&it.object.key, &it.successor.as_ref()?.key)));
    let moves = BTreeMap::from_iter(moves);
    if moves.is_empty() {
        return BTreeSet::new();
    }
    let undone = RetryRequest::unretried(mesh, in_force).into_iter().map(|failure| Setback {
        suspects: failure.suspects.clone(),
        culprits: failure
            .components
            .iter()
            .filter(|(_, it)| it.is_culprit)
            .map(|(key, _)| key)
            .collect(),
        held: failure.kept_back().collect(),
    });
    let working = in_force.working_content(None);
    let is_in_the_way = |Setback { suspects, culprits, held }: Setback<'_>| {
        let brings = |key: &Key| {
            let asked = plan.content.enabled(moves.get(key).unwrap_or(&key));
            asked.is_some_and(|asked| asked.brings(working.enabled(key), &suspects))
        };
        moves.iter().any(|(old, new)| {
            let stands = culprits.iter().any(|culprit| culprit != old && brings(culprit));
            // The move of the failed component itself may be its correction.
            (brings(old) && (stands || !culprits.contains(old)))
                || (stands && (held.contains(old) || held.contains(new)))
        })
    };
    match halts(in_force).into_iter().chain(undone).any(is_in_the_way) {
        true => moves.into_keys().cloned().collect(),
        false => BTreeSet::new(),
    }
}

/// A component that a halt holds, and to which `next` would bring what has failed if no component waited.
pub(crate) fn first_to_get_failed_content<'a>(
    in_force: &'a Revision,
    next: &Content,
) -> Option<&'a Key> {
    let given = in_force.given();
    halts(in_force).into_iter().find_map(|Setback { suspects, held, .. }| {
        held.into_iter().find(|key| {
            next.enabled(key).is_some_and(|new| new.brings(given.content.enabled(key), &suspects))
        })
    })
}
