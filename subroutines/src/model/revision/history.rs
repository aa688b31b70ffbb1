//! The revisions that one PlatformMesh has on record.

use super::{StoredProgress, migration};
use platform_mesh_api::RolloutState;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::Unreadable;
use super::format::{has_newer_format, mesh_of, number_in};
use crate::model::content::{Component, Retired, RetiredRelease, Revision};
use crate::model::release::{Deletion, Installation};
use crate::object::{Key, Kind, Live, ObjectRef};

#[derive(Clone, Default)]
pub struct History {
    /// By number. The newest revision is the one in force: a rollback adds a copy.
    secrets: BTreeMap<i64, Arc<Live>>,
    pub(crate) progress_secret: Option<Arc<Live>>,
}

/// A release that a revision has retired.
#[derive(Clone)]
pub(crate) struct Retirement {
    release: ObjectRef,
    deletion: Deletion,
    pub installation: Installation,
    pub time: Timestamp,
}

/// A release as one revision has it.
#[derive(Clone)]
pub(crate) struct RecordedRelease {
    pub release: ObjectRef,
    pub installation: Installation,
    pub recorded: Timestamp,
}

impl History {
    /// Picks the revisions of `mesh` from the revision Secrets of its namespace.
    pub fn new(mesh: &Key, secrets: impl IntoIterator<Item = Arc<Live>>) -> Self {
        let mut history = Self::default();
        for secret in secrets {
            if let Some(number) = number_in(mesh, &secret.key) {
                history.add(number, secret);
            } else if StoredProgress::is_named_by(mesh, &secret.key) {
                history.progress_secret = Some(secret);
            }
        }
        history
    }

    /// The history of each PlatformMesh that has revisions among `secrets`, even if the PlatformMesh is gone.
    pub(crate) fn all_in(secrets: impl IntoIterator<Item = Arc<Live>>) -> Vec<Self> {
        let mut all = BTreeMap::<Key, BTreeMap<i64, Arc<Live>>>::new();
        for secret in secrets {
            if let Some((mesh, number)) = mesh_of(&secret.key) {
                all.entry(mesh).or_default().insert(number, secret);
            }
        }
        all.into_values().map(|secrets| Self { secrets, progress_secret: None }).collect()
    }

    /// Whether the revision in force has `target`, or has retired it with this `uid`.
    pub fn lists(&self, target: &ObjectRef, uid: Option<&str>) -> bool {
        let Some((&number, secret)) = self.secrets.last_key_value() else { return false };
        let listed = secret.memo(|| self.recorded(number).and_then(Result::ok).map(Listed::by));
        listed.as_ref().as_ref().is_some_and(|Listed { in_force, retired }| {
            in_force.contains(target) || uid.is_some_and(|uid| retired.contains(uid))
        })
    }

    /// The releases that were retired, oldest first.
    pub(crate) fn retirements(&self) -> impl DoubleEndedIterator<Item = Retirement> {
        let read = |number| {
            let Some(Ok(revision)) = self.recorded(number) else { return Vec::new() };
            let time = revision.created;
            let retirement = |entry: Retired| {
                let RetiredRelease { deletion, installation, .. } = entry.release?;
                Some(Retirement { release: entry.object, deletion, installation, time })
            };
            revision.retired.into_iter().filter_map(retirement).collect()
        };
        self.secrets
            .iter()
            .flat_map(move |(number, secret)| Vec::clone(&secret.memo(|| read(*number))))
    }

    /// What the last retired release with this Helm name has installed, unless it was uninstalled.
    pub(crate) fn left_running(&self, helm_name: &str) -> Option<Installation> {
        let last = self.retirements().rfind(|retired| retired.installation.name == helm_name)?;
        (last.deletion == Deletion::Orphan).then_some(last.installation)
    }

    /// Whether `release` was last retired without an uninstall.
    pub(crate) fn has_orphaned(&self, release: &ObjectRef) -> bool {
        let last = self.retirements().rfind(|retired| retired.release == *release);
        last.is_some_and(|last| last.deletion == Deletion::Orphan)
    }

    /// Each revision's releases of this name, in any namespace. Each revision is unpacked only once.
    pub(crate) fn releases_named(&self, name: &str) -> impl Iterator<Item = RecordedRelease> {
        let read = |number| {
            let Some(Ok(revision)) = self.recorded(number) else { return Vec::new() };
            let recorded = revision.created;
            let release = |component: &Arc<Component>| {
                let release = component.release.as_ref()?.target().clone();
                Some(RecordedRelease { release, installation: component.installation()?, recorded })
            };
            revision.content.components.values().filter_map(release).collect()
        };
        self.secrets.iter().flat_map(move |(number, secret)| {
            let all = secret.memo(|| read(*number));
            Vec::from_iter(all.iter().filter(|past| past.release.key.name() == name).cloned())
        })
    }

    /// The revisions that can be opened, newest first.
    pub fn readable(&self) -> impl Iterator<Item = Revision> {
        self.numbers().rev().filter_map(|number| self.open(number)?.ok())
    }

    /// The revision numbers, oldest first.
    pub fn numbers(&self) -> impl DoubleEndedIterator<Item = i64> {
        self.secrets.keys().copied()
    }

    pub fn newest(&self) -> Option<i64> {
        self.numbers().next_back()
    }

    /// The revision with that number, as far as its rollouts have got. `None` if there is no such Secret.
    pub fn open(&self, number: i64) -> Option<Result<Revision, Unreadable>> {
        Some(self.recorded(number)?.map(|mut revision| {
            self.update(&mut revision);
            if revision.is_migrated {
                let earlier = self
                    .secrets
                    .range(..number)
                    .rev()
                    .filter_map(|(number, _)| self.recorded(*number)?.ok());
                migration::complete(&mut revision, earlier);
            }
            revision
        }))
    }

    fn update(&self, revision: &mut Revision) {
        if let Some(stored) = self.progress().filter(|stored| stored.is_about(revision)) {
            revision.progress = stored.progress;
        } else if revision.rollout.is_some() && Some(revision.number) < self.newest() {
            let next = self.recorded(revision.number + 1).and_then(Result::ok);
            match next
                .and_then(|next| next.previous_states)
                .filter(|states| revision.can_have(states))
            {
                Some(states) => revision.progress.states = states,
                None if revision.is_migrated => {}
                // Nothing tells how far the rollouts got, so the revision counts with its content.
                None => revision.progress.states.0.fill(RolloutState::Done),
            }
        }
    }

    fn recorded(&self, number: i64) -> Option<Result<Revision, Unreadable>> {
        Some(Revision::from_secret(self.secrets.get(&number)?, number))
    }

    /// What the Secret for the progress has, which may be about an earlier revision or a lost revision.
    pub(crate) fn progress(&self) -> Option<StoredProgress> {
        let secret = self.progress_secret.as_ref()?;
        Option::clone(&secret.memo(|| StoredProgress::from_secret(secret)))
    }

    /// Whether the revision in force has rollouts, and nothing says how far they have got.
    pub(crate) fn lacks_progress(&self) -> bool {
        let newest = || self.recorded(self.newest()?)?.ok();
        self.progress_secret.is_none()
            && newest().is_some_and(|revision| revision.rollout.is_some() && !revision.is_migrated)
    }

    pub(crate) fn add(&mut self, number: i64, secret: Arc<Live>) {
        self.secrets.insert(number, secret);
    }

    pub(crate) fn secret(&self, number: i64) -> Option<&Arc<Live>> {
        self.secrets.get(&number)
    }

    /// The Secrets that are neither among the newest `kept` nor `protected`. A Secret that a newer operator
    /// wrote is left alone.
    pub(crate) fn expired(
        &self,
        kept: usize,
        protected: &[Option<i64>],
    ) -> impl Iterator<Item = &Arc<Live>> {
        let old =
            self.secrets.iter().rev().skip(kept).filter(|(n, _)| !protected.contains(&Some(**n)));
        old.map(|(_, secret)| secret).filter(|secret| !has_newer_format(secret))
    }
}

/// The objects that a revision lists. [`History::lists`] keeps only this much of the revision in memory.
struct Listed {
    in_force: BTreeSet<ObjectRef>,
    /// The UIDs of the retired objects.
    retired: BTreeSet<String>,
}

impl Listed {
    fn by(Revision { content, retired, .. }: Revision) -> Self {
        let resources = content.components.values().flat_map(|component| &component.resources);
        let resources = resources.map(|key| Kind::RESOURCE.at(key));
        Self {
            in_force: content.objects().map(|o| o.target().clone()).chain(resources).collect(),
            retired: retired
                .into_iter()
                .filter_map(|entry| entry.uid)
                .filter(|uid| !uid.is_empty())
                .collect(),
        }
    }
}
