//! Which components a new revision has to move, and which of them need not wait.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::RolloutState::{Done, Failed, Moving, Waiting};
use platform_mesh_api::{ComponentState, PlatformMesh};

use super::{RetryRequest, RolloutProgress};
use crate::model::content::{Component, Content, Member, Revision, RolloutRecord};
use crate::model::controls::RolloutSettings;
use crate::model::revision::{History, change_of, impacts};
use crate::object::Key;
use crate::settings::KcpSettings;

/// The rollout from what runs under `in_force` to `content`. `None` without a valid `spec.rollout`, and
/// if no component has to move.
pub(crate) fn begin(
    mesh: &PlatformMesh,
    (in_force, history): (Option<&Revision>, &History),
    content: &Content,
    is_reversed: bool,
    flags: &KcpSettings,
) -> Option<RolloutRecord> {
    mesh.spec.rollout.as_ref()?;
    let settings = RolloutSettings::of(&mesh.spec).ok()?;
    let earlier =
        in_force.and_then(|it| RolloutProgress::of(it, history)).filter(|it| !it.is_complete());
    let running = in_force.zip(earlier.as_ref()).and_then(|(it, progress)| progress.running(it));
    let (running, earlier) = (running.as_ref().or(in_force), earlier.unwrap_or_default());

    // A fix does not wait. Nor does the second half of a move, as the old release goes at once.
    let moves = running.map(|it| impacts(it, content, flags)).unwrap_or_default();
    let mut urgent: BTreeSet<Key> =
        moves.into_iter().filter_map(|it| Some(it.successor?.key)).collect();
    let reported = mesh.status.iter().flat_map(|status| &status.components);
    let failing = reported.filter(|it| it.state == ComponentState::Failed);
    urgent.extend(
        failing
            .map(|it| Key::new(&it.namespace, &it.name))
            .chain(earlier.with_state(Failed).cloned()),
    );

    let earlier_record = in_force.and_then(|it| it.rollout.as_ref());
    let (mut members, mut broken) = (BTreeMap::new(), Vec::new());
    for (key, new) in content.components.iter().filter(|(_, it)| !it.is_disabled) {
        let old =
            running.and_then(|it| it.content.components.get(key)).filter(|it| !it.is_disabled);
        let earlier_state = earlier.states.get(key).copied();
        let is_unchanged = old.is_some_and(|old| has_same_objects(old, new));
        // A change to one that has come up is an upgrade, also while the others are being installed.
        let is_still_new =
            earlier_record.and_then(|it| it.members.get(key)).is_some_and(|it| it.is_new)
                && earlier_state.is_some_and(|state| state != Done || is_unchanged);
        let (is_new, mut before) = (old.is_none() || is_still_new, None);
        let state = if is_unchanged {
            let Some(state @ (Moving | Done)) = earlier_state.filter(|_| !is_reversed) else {
                continue;
            };
            // In an install it may be long past its timeout.
            let may_be_stuck =
                state == Moving && earlier_record.is_some_and(|it| only_installs(&it.members));
            if may_be_stuck || urgent.contains(key) {
                broken.push(key);
            }
            state
        } else if !settings.is_ordered
            || urgent.contains(key)
            // What goes back may need it.
            || (is_reversed && old.is_none())
            // Its release is retired, and the revision must not keep it as well.
            || old.is_some_and(|old| loses_its_release(old, new))
        {
            Moving
        } else {
            // A removal policy counts at once.
            before = old.map(|old| Arc::new(Component { removal: new.removal, ..(**old).clone() }));
            Waiting
        };
        members.insert(key.clone(), Member { state, before, is_new });
    }
    // What was broken before, and does not change, must not halt this rollout.
    if !only_installs(&members) {
        members.retain(|key, _| !broken.contains(&key));
    }
    let keeps_any = members.values().any(|member| member.before.is_some());
    (!members.is_empty()).then(|| RolloutRecord {
        members,
        project: running.and_then(|it| it.content.project.clone()).filter(|_| keeps_any),
        is_reversed,
        retry: RetryRequest::of(mesh).map(|it| it.token().to_owned()).unwrap_or_default(),
    })
}

/// Such a rollout does not halt: what a component fails for is often still to come.
pub(super) fn only_installs(members: &BTreeMap<Key, Member>) -> bool {
    members.values().all(|member| member.is_new)
}

pub(super) fn has_same_objects(old: &Component, new: &Component) -> bool {
    old.objects().count() == new.objects().count()
        && old.objects().zip(new.objects()).all(|(before, after)| {
            before.target() == after.target() && change_of((old, before), (new, after)).is_none()
        })
}

fn loses_its_release(old: &Component, new: &Component) -> bool {
    old.release
        .as_ref()
        .is_some_and(|old| new.release.as_ref().is_none_or(|new| new.target() != old.target()))
}
