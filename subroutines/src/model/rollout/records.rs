//! What the revision in force knows of each component, and what of that a new revision keeps outside its rollouts.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use platform_mesh_api::RolloutState::{Done, Failed};
use platform_mesh_api::{ComponentState, PlatformMesh, RolloutState};

use crate::base::Digest;
use crate::model::content::{Bar, Component, Content, Member, Revision};
use crate::model::revision::has_same_objects;
use crate::object::Key;

/// A component that has failed on its way forward.
pub(super) struct Culprit<'a> {
    pub key: &'a Key,
    pub member: &'a Member,
    pub wave: i64,
    pub suspects: BTreeSet<Digest>,
}

pub(super) fn culprits_of(revision: &Revision) -> Vec<Culprit<'_>> {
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

/// The components that the status shows as Failed, whether in a rollout or not.
pub(crate) fn broken_components(mesh: &PlatformMesh) -> BTreeSet<Key> {
    let rows = mesh.status.iter().flat_map(|status| &status.components);
    let failed = rows.filter(|row| row.state == ComponentState::Failed);
    failed.map(|row| Key::new(&row.namespace, &row.name)).collect()
}

/// The revision in force, at the time of the next revision.
pub(super) struct ComponentRecords<'a> {
    pub old: &'a Revision,
    pub given: Cow<'a, Revision>,
    pub states: BTreeMap<&'a Key, RolloutState>,
    pub culprits: Vec<Culprit<'a>>,
    unproven: BTreeMap<&'a Key, &'a Arc<Component>>,
    soak: Duration,
    now: Timestamp,
}

impl<'a> ComponentRecords<'a> {
    pub fn new(mesh: &PlatformMesh, old: &'a Revision, soak: Duration, now: Timestamp) -> Self {
        Self {
            old,
            given: old.given(),
            states: old.members().map(|(key, _, state)| (key, state)).collect(),
            culprits: culprits_of(old),
            unproven: old.unproven(mesh.status.as_ref()),
            soak,
            now,
        }
    }

    /// The component's record, unless the component is done.
    pub fn open_member(&self, key: &Key) -> Option<&'a Member> {
        self.old.member(key).filter(|_| self.states.get(key) != Some(&Done))
    }

    /// `None` if the component has never run well.
    pub fn last_good(&self, key: &Key) -> Option<&Arc<Component>> {
        let trial = self.old.progress.trials.get(key);
        let has_run_well = trial.is_some_and(|trial| trial.has_run_well(self.soak, self.now));
        match self.open_member(key) {
            Some(member) if member.is_reversed => self.old.content.enabled(key),
            Some(member) if !has_run_well => member.last_good(),
            _ => self.unproven.get(key).copied().or(self.given.content.enabled(key)),
        }
    }

    /// [`Revision::last_good`] for the `next` content. With `has_rollouts`, the members' records have the rest.
    pub fn last_good_for(
        &self,
        next: &Content,
        has_rollouts: bool,
    ) -> BTreeMap<Key, Arc<Component>> {
        let changed = next.not_shared_with(&self.old.content).map(|(key, _)| key);
        let entry = |key: &Key| {
            let (old, new) = (self.old.content.enabled(key)?, next.enabled(key)?);
            let good = match has_same_objects(old, new) {
                true => self.unproven.get(key).copied(),
                false => self.last_good(key).filter(|_| new.suspended || !has_rollouts),
            };
            Some((key.clone(), good.filter(|good| !has_same_objects(good, new))?.clone()))
        };
        changed.chain(self.unproven.keys().copied()).filter_map(entry).collect()
    }

    /// [`Revision::abandoned`] for the `next` revision.
    pub fn abandoned_in(&self, next: &Revision) -> Vec<Bar> {
        let old = self.old;
        let still_holds = |Bar { culprit, .. }: &&Bar| {
            let entries = next.content.enabled(culprit).zip(old.content.enabled(culprit));
            entries.is_some_and(|(new, earlier)| new.has_versions_of(earlier))
                && !old.progress.was_retried(old.number, &[culprit])
        };
        let halted = self.culprits.iter().filter_map(|Culprit { key, member, .. }| {
            Some((*key, old.content.enabled(key)?.new_versions_since(member.last_good())))
        });
        let is_kept_back = |key| next.failures.iter().any(|it| it.components.contains_key(key));
        let undone = old.failures.iter().flat_map(|failure| &failure.components);
        let undone = undone.filter(|(_, undone)| undone.is_culprit).filter_map(|(key, undone)| {
            Some((key, undone.entry.as_ref()?.new_versions_since(old.content.enabled(key))))
        });
        let dropped = halted.chain(undone).filter(|(key, _)| !is_kept_back(*key)).filter_map(
            |(key, failed)| {
                let entry = next.content.enabled(key)?;
                let tried =
                    if entry.suspended { BTreeSet::new() } else { entry.new_versions_since(None) };
                Some(Bar { culprit: key.clone(), suspects: &failed - &tried })
            },
        );
        let earlier = old.abandoned.iter().filter(still_holds).cloned();
        earlier.chain(dropped.filter(|bar| !bar.suspects.is_empty())).collect()
    }
}
