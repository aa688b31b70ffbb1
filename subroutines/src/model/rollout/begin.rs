//! The members' records for a new revision: who has to move, and what each member carries over.

use crate::object::DesiredObject;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};
use platform_mesh_api::{ComponentState, PlatformMesh};

use super::graph::Graph;
use crate::base::Digest;
use crate::model::content::{
    Bar, Cause, Component, Member, MemberFailure, MemberStates, Revision, RolloutOrigin,
    RolloutRecord, Trial,
};
use crate::model::controls::RolloutSettings;
use crate::model::revision::{Impact, has_same_objects, impacts};
use crate::object::Key;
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
    // A component that waits must not get its change just because `spec.rollout` has gone.
    if mesh.spec.rollout.is_none() && !old.progress.has(Waiting) {
        return;
    }
    let given = old.given();
    let beginning = Beginning {
        mesh,
        old,
        given: &given,
        draft,
        settings: RolloutSettings::of(&mesh.spec).unwrap_or_default(),
        impacts: impacts(&given, &draft.content, flags),
        states: old.members().map(|(key, _, state)| (key, state)).collect(),
        culprits: culprits_of(old),
    };
    let mut members = beginning.members();
    let origins = beginning.origins();
    let project = given.content.project.clone();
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
    members.retain(|_, entry| !entry.member.rollouts.is_disjoint(&open));
    store(draft, &members, (&origins, project));
}

/// A member's record with its progress.
struct MemberEntry {
    member: Member,
    state: RolloutState,
    trial: Option<Trial>,
}

/// A component that has failed on its way forward.
struct Culprit<'a> {
    key: &'a Key,
    member: &'a Member,
    wave: i64,
    suspects: BTreeSet<Digest>,
}

fn culprits_of(revision: &Revision) -> Vec<Culprit<'_>> {
    let failed =
        revision.members().filter(|(_, member, state)| *state == Failed && !member.is_reversed);
    let culprit = |(key, member, _): (_, &Member, _)| {
        let entry = revision.content.components.get(key)?;
        Some((key, entry.rollout_wave, entry.suspects_since(member.last_good())))
    };
    failed
        .filter_map(|found| {
            culprit(found).map(|(key, wave, suspects)| Culprit {
                key,
                member: found.1,
                wave,
                suspects,
            })
        })
        .collect()
}

struct Beginning<'a> {
    mesh: &'a PlatformMesh,
    old: &'a Revision,
    given: &'a Revision,
    draft: &'a Revision,
    settings: RolloutSettings,
    impacts: Vec<Impact>,
    states: BTreeMap<&'a Key, RolloutState>,
    culprits: Vec<Culprit<'a>>,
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
        let (mut member, state) = (self.old.member(key)?.clone(), *self.states.get(key)?);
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

    /// The record of a component that the draft changes to `new`. `None` if the component has that already.
    fn changed(&self, key: &Key, new: &Arc<Component>) -> Option<MemberEntry> {
        self.mesh.spec.rollout.as_ref()?;
        let (given, asked, state) = (
            self.given.content.enabled(key),
            self.old.content.enabled(key),
            self.states.get(key).copied(),
        );
        let earlier = self.old.member(key).filter(|_| state != Some(Done));
        let trial = self.old.progress.trials.get(key);
        let good = match earlier {
            Some(member) if member.is_reversed => asked,
            Some(member)
                if !trial.is_some_and(|trial| {
                    trial.has_run_well(self.settings.soak, self.draft.created)
                }) =>
            {
                member.last_good()
            }
            _ => given,
        };
        let good_differs = good.zip(given).is_some_and(|(good, given)| {
            !Arc::ptr_eq(good, given) && !has_same_objects(good, given)
        });
        let has_it = given.is_some_and(|given| has_same_objects(given, new));
        if has_it && !good_differs {
            return None;
        }
        // An edit of values does not turn a component around that is on its way back.
        let goes_on_back = earlier.is_some_and(|member| member.is_reversed)
            && asked.is_some_and(|asked| new.has_versions_of(asked));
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
            state: None,
        };
        Some(MemberEntry { member, state: if moves_now { Moving } else { Waiting }, trial: None })
    }

    /// Ties a waiting component to the failure of the content that it asks for.
    fn keep_from_failed_content(&self, key: &Key, new: &Component, member: &mut Member) {
        let was_retried =
            self.old.progress.retries.iter().any(|retry| retry.revision == self.old.number);
        let before = member.before.clone();
        member.bar.take_if(|bar| was_retried || !new.brings(before.as_ref(), &bar.suspects));
        for culprit in
            self.culprits.iter().filter(|culprit| culprit.key != key && !member.is_reversed)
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
        let own = RolloutOrigin::between(self.given, &self.draft.content, version);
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
    let reported = mesh.status.iter().flat_map(|status| &status.components);
    let broken = BTreeSet::from_iter(
        reported
            .filter(|c| c.state == ComponentState::Failed)
            .map(|c| Key::new(&c.namespace, &c.name)),
    );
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
