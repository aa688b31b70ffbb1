//! The members' records for a new revision: who has to move, and what each member carries over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};

use super::graph::Graph;
use super::records::{ComponentRecords, broken_components, culprits_of};
use crate::model::content::{
    Bar, Cause, Component, FinishedPart, Member, MemberFailure, MemberStates, Revision,
    RolloutOrigin, RolloutRecord, Trial,
};
use crate::model::controls::RolloutSettings;
use crate::model::revision::{Impact, has_same_objects, impacts};
use crate::object::{DesiredObject, Key};
use crate::settings::KcpSettings;

/// Gives `draft`, which has its number and its time, the rollouts that are open after `in_force`.
pub(crate) fn begin(
    mesh: &PlatformMesh,
    in_force: Option<&Revision>,
    draft: &mut Revision,
    flags: &KcpSettings,
) {
    let nothing = Revision::default();
    let old = in_force.unwrap_or(&nothing);
    let settings = RolloutSettings::of(&mesh.spec).unwrap_or_default();
    let records = ComponentRecords::new(mesh, old, settings.soak, draft.created);
    draft.last_good = records.last_good_for(&draft.content, mesh.spec.rollout.is_some());
    draft.abandoned = records.abandoned_in(draft);
    // A component that waits must not get its change just because `spec.rollout` has gone.
    if mesh.spec.rollout.is_none() && !old.progress.has(Waiting) {
        return;
    }
    let impacts = impacts(&records.given, &draft.content, flags);
    let beginning = Beginning { mesh, old, records: &records, draft, settings, impacts };
    let mut members = beginning.members();
    let origins = beginning.origins();
    let project = records.given.content.project.clone();
    store(draft, &members, (&origins, project.clone()));
    if draft.progress.has(Waiting) {
        let holds = Graph::of(draft);
        let holds = BTreeSet::from_iter(
            holds
                .nodes
                .iter()
                .zip(holds.holds(&draft.progress, draft.number))
                .filter(|(_, hold)| hold.is_some())
                .map(|(node, _)| node.key.clone()),
        );
        pass_what_need_not_wait(mesh, (old, draft), &holds, &mut members);
    }
    let open = BTreeSet::from_iter(
        members
            .values()
            .filter(|entry| entry.state != Done)
            .flat_map(|entry| entry.member.rollouts.clone()),
    );
    members.retain(|_, MemberEntry { member, .. }| {
        member.finished.retain(|part| !part.rollouts.is_disjoint(&open));
        !member.rollouts.is_disjoint(&open) || !member.finished.is_empty()
    });
    store(draft, &members, (&origins, project));
}

/// A member's record with its progress.
struct MemberEntry {
    member: Member,
    state: RolloutState,
    trial: Option<Trial>,
}

struct Beginning<'a> {
    mesh: &'a PlatformMesh,
    old: &'a Revision,
    records: &'a ComponentRecords<'a>,
    draft: &'a Revision,
    settings: RolloutSettings,
    impacts: Vec<Impact>,
}

impl Beginning<'_> {
    fn members(&self) -> BTreeMap<Key, MemberEntry> {
        let mut members = BTreeMap::new();
        for (key, new) in
            self.draft.content.components.iter().filter(|(_, entry)| !entry.is_disabled)
        {
            let is_changed =
                self.old.content.enabled(key).is_none_or(|asked| !has_same_objects(asked, new));
            let Some(mut entry) =
                (if is_changed { self.changed(key, new) } else { self.carried(key) })
            else {
                continue;
            };
            if entry.state == Waiting {
                self.keep_from_failed_content(key, new, &mut entry.member);
                // A removal policy counts at once.
                if let Some(before) =
                    entry.member.before.as_mut().filter(|before| before.removal != new.removal)
                {
                    Arc::make_mut(before).removal = new.removal;
                }
            }
            members.insert(key.clone(), entry);
        }
        members
    }

    /// The record of a component that the draft does not change.
    fn carried(&self, key: &Key) -> Option<MemberEntry> {
        let (mut member, state) = (self.old.member(key)?.clone(), *self.records.states.get(key)?);
        let is_undone = matches!(self.draft.cause, Cause::AutomaticRollback { .. })
            && self.draft.failures.last().is_some_and(|failure| failure.stayed.contains(key));
        if is_undone || (self.mesh.spec.rollout.is_none() && state != Waiting) {
            return None;
        }
        if state != Waiting {
            member.before = member.good.take().or(member.before);
        }
        Some(MemberEntry { member, state, trial: self.old.progress.trials.get(key).cloned() })
    }

    /// The record of a component that the draft changes to `new`. `None` without `spec.rollout`.
    fn changed(&self, key: &Key, new: &Arc<Component>) -> Option<MemberEntry> {
        self.mesh.spec.rollout.as_ref()?;
        let (given, asked, state) = (
            self.records.given.content.enabled(key),
            self.old.content.enabled(key),
            self.records.states.get(key).copied(),
        );
        let (earlier, good) = (self.records.open_member(key), self.records.last_good(key));
        let good_differs = good.zip(given).is_some_and(|(good, given)| {
            !Arc::ptr_eq(good, given) && !has_same_objects(good, given)
        });
        let has_it = given.is_some_and(|given| has_same_objects(given, new));
        let finished = self.finished_parts(key);
        if has_it && !good_differs {
            let member = Member { finished, ..Member::default() };
            return Some(MemberEntry { member, state: Done, trial: None });
        }
        let is_edit_of_values = asked.is_some_and(|asked| new.has_versions_of(asked));
        // An edit of values does not turn a component around that is on its way back.
        let goes_on_back = earlier.is_some_and(|member| member.is_reversed) && is_edit_of_values;
        let is_reversed = self.draft.cause.is_rollback() || goes_on_back;
        let mut rollouts = BTreeSet::from([self.draft.number]);
        rollouts.extend(
            earlier
                .filter(|member| !member.is_reversed && !is_reversed)
                .into_iter()
                .flat_map(|member| &member.rollouts),
        );

        let is_successor = self
            .impacts
            .iter()
            .any(|impact| impact.successor.as_ref().is_some_and(|new| new.key == *key));
        // The old release of a move goes at once, and the revision must not keep a release that it has retired.
        let cannot_wait = is_successor || given.is_some_and(|given| loses_its_release(given, new));
        let is_needed_back = is_reversed && given.is_none();
        let moves_now = !self.settings.is_ordered
            || has_it
            || cannot_wait
            || is_needed_back
            || state == Some(Failed);
        let member = Member {
            rollouts,
            before: if moves_now { good } else { given }.cloned(),
            good: good.filter(|_| good_differs && !moves_now).cloned(),
            is_new: good.is_none() && !is_reversed,
            is_reversed,
            reinstalls: self
                .impacts
                .iter()
                .any(|impact| impact.uninstalls && impact.object.key == *key),
            replaces_failure: state == Some(Failed) || is_reversed,
            bar: earlier.and_then(|member| member.bar.clone()),
            // An edit of a component that has failed is a correction.
            unedited: earlier
                .filter(|_| is_edit_of_values && !is_reversed && state != Some(Failed))
                .and_then(|member| member.unedited.as_ref().or(asked).cloned()),
            finished,
            state: None,
        };
        Some(MemberEntry { member, state: if moves_now { Moving } else { Waiting }, trial: None })
    }

    /// The parts of earlier rollouts with which a component is done. Those that are closed go later.
    fn finished_parts(&self, key: &Key) -> Vec<FinishedPart> {
        let Some((member, asked)) = self.old.member(key).zip(self.old.content.enabled(key)) else {
            return Vec::new();
        };
        let is_done = self.records.open_member(key).is_none() && !member.is_reversed;
        let latest = is_done.then(|| FinishedPart {
            rollouts: member.rollouts.clone(),
            asked: member.unedited.as_ref().unwrap_or(asked).clone(),
            good: member.last_good().cloned(),
        });
        member.finished.iter().cloned().chain(latest).collect()
    }

    /// Ties a waiting component to the failure of the content that it asks for.
    fn keep_from_failed_content(&self, key: &Key, new: &Component, member: &mut Member) {
        let before = member.before.clone();
        let is_in_the_way = |bar: &Bar| {
            new.brings(before.as_ref(), &bar.suspects)
                && !self.old.progress.was_retried(self.old.number, &[key, &bar.culprit])
        };
        let is_of_an_earlier_wave = |bar: &&Bar| {
            let culprit = self.draft.content.enabled(&bar.culprit);
            !member.is_reversed && culprit.is_some_and(|it| it.rollout_wave < new.rollout_wave)
        };
        let abandoned = self.draft.abandoned.iter().filter(is_of_an_earlier_wave);
        member.bar = member.bar.iter().chain(abandoned).find(|bar| is_in_the_way(bar)).cloned();
        for culprit in
            self.records.culprits.iter().filter(|culprit| culprit.key != key && !member.is_reversed)
        {
            let is_behind = new.rollout_wave > culprit.wave
                || !member.rollouts.is_disjoint(&culprit.member.rollouts);
            if !is_behind || !new.brings(before.as_ref(), &culprit.suspects) {
                continue;
            }
            // A suspended release proves nothing.
            let tries = self
                .draft
                .content
                .enabled(culprit.key)
                .filter(|entry| !entry.suspended)
                .map(|entry| entry.suspects_since(culprit.member.last_good()));
            let dropped = &culprit.suspects - &tries.unwrap_or_default();
            if new.brings(before.as_ref(), &dropped) {
                member.bar = Some(Bar { culprit: culprit.key.clone(), suspects: dropped });
            } else {
                member.rollouts.extend(&culprit.member.rollouts);
            }
        }
    }

    fn origins(&self) -> BTreeMap<i64, RolloutOrigin> {
        let version = self.old.version_in_force(self.mesh.status.as_ref());
        let own = RolloutOrigin::between(&self.records.given, &self.draft.content, version);
        let mut origins =
            self.old.rollout.as_ref().map(|record| record.origins.clone()).unwrap_or_default();
        origins.insert(self.draft.number, own);
        origins
    }
}

/// A fix for a broken component does not wait. A component that is `held` gets edits of its values.
fn pass_what_need_not_wait(
    mesh: &PlatformMesh,
    (old, draft): (&Revision, &Revision),
    held: &BTreeSet<Key>,
    members: &mut BTreeMap<Key, MemberEntry>,
) {
    let broken = broken_components(mesh);
    let suspects =
        BTreeSet::from_iter(culprits_of(old).into_iter().flat_map(|culprit| culprit.suspects));
    members.retain(|key, MemberEntry { member, state, .. }| {
        let (Some(asked), Some(new)) = (old.content.enabled(key), draft.content.enabled(key))
        else {
            return true;
        };
        if *state != Waiting || !member.rollouts.contains(&draft.number) {
            return true;
        }
        if !held.contains(key) {
            *state = if broken.contains(key) { Moving } else { Waiting };
            return true;
        }
        let Some(before) = member.before.clone() else { return true };
        let edited = before.with_edit(asked, new);
        if !edited.brings(Some(&before), &suspects) {
            member.good = member.good.as_ref().map(|good| good.with_edit(asked, new));
            member.before = Some(edited.clone());
            return !has_same_objects(&edited, new) || member.good.is_some();
        }
        true
    });
}

/// Gives a revision that was rebuilt from the live objects the `trials` that were under way or had failed. The
/// components that were waiting are in the next revision, which so belongs to the same rollout. `good` has what
/// the components last ran well with, as far as that is known.
pub(crate) fn resume_after_loss(
    draft: &mut Revision,
    trials: BTreeMap<Key, Trial>,
    good: &BTreeMap<Key, Arc<Component>>,
) {
    let (number, mut members) = (draft.number, BTreeMap::new());
    for (key, mut trial) in
        trials.into_iter().filter(|(key, _)| draft.content.enabled(key).is_some())
    {
        let member = Member {
            rollouts: [number, number + 1].into(),
            before: good.get(&key).cloned(),
            ..Member::default()
        };
        trial.failure =
            trial.failure.map(|failure| MemberFailure { revision: number + 1, ..failure });
        let state = if trial.failure.is_some() { Failed } else { Moving };
        members.insert(key, MemberEntry { member, state, trial: Some(trial) });
    }
    store(draft, &members, (&BTreeMap::new(), None));
}

fn store(
    draft: &mut Revision,
    members: &BTreeMap<Key, MemberEntry>,
    (origins, project): (&BTreeMap<i64, RolloutOrigin>, Option<DesiredObject>),
) {
    draft.progress.states = MemberStates(members.values().map(|entry| entry.state).collect());
    draft.progress.trials = members
        .iter()
        .filter_map(|(key, entry)| Some((key.clone(), entry.trial.clone()?)))
        .collect();
    let mut record = RolloutRecord {
        project: project.filter(|_| draft.progress.has(Waiting)),
        ..RolloutRecord::default()
    };
    record.members =
        members.iter().map(|(key, entry)| (key.clone(), entry.member.clone())).collect();
    let listed = BTreeSet::from_iter(
        record.members.values().flat_map(|member| member.rollouts.iter().copied()),
    );
    record.origins = origins
        .iter()
        .filter(|(number, _)| listed.contains(number))
        .map(|(number, origin)| (*number, origin.clone()))
        .collect();
    draft.rollout = (!members.is_empty()).then_some(record);
}

fn loses_its_release(old: &Component, new: &Component) -> bool {
    let target = |entry: &Component| entry.release.as_ref().map(|release| release.target().clone());
    old.release.is_some() && target(old) != target(new)
}
