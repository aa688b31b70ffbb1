//! Decides when new versions from OCM are accepted for rendering.
//!
//! OCM answers one Resource at a time, and the platform must move once, not once per answer. Only the timing
//! lives here: after a restart the debouncer starts again from the revision in force.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::version_edits::VersionEdits;
use crate::model::ocm::Unresolved;
use crate::model::profile::Blueprint;
use crate::model::render::{Resolutions, ResolvedArtifacts};
use crate::object::Key;

/// Versions that keep changing are accepted after this long all the same.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// The artifacts that rendering uses, and the newer artifacts that wait to be accepted.
#[derive(Default)]
pub(crate) struct VersionDebouncer {
    taken: ResolvedArtifacts,
    /// The newest artifact of each Resource that differs from the artifact in `taken`.
    seen: ResolvedArtifacts,
    /// The artifacts of `seen` that have been in a batch.
    batched: ResolvedArtifacts,
    /// The batch of the components in which a Resource asks something new.
    answers: Batch,
    /// The batch of the components that only have new versions.
    versions: Batch,
    due: Option<Instant>,
    /// The version of the platform's own OCM component. This version changes before the Resources do, and so
    /// is accepted together with their versions.
    platform_taken: Option<String>,
    platform_seen: Option<String>,
    /// The latest input, kept to detect the next edit.
    input: Weak<Blueprint>,
    edits: VersionEdits,
    edits_due: Option<Instant>,
    /// The latest `Resolutions` if all their artifacts are accepted, and the artifacts that they gave.
    exhausted: Option<(Weak<Resolutions>, Arc<ResolvedArtifacts>)>,
}

#[derive(Default)]
struct Batch {
    /// The new artifacts of the components that could move now.
    artifacts: ResolvedArtifacts,
    /// Whether the platform's own version is to be accepted, even without new artifacts.
    has_platform_version: bool,
    /// Since when the batch has not been empty.
    began: Option<Instant>,
    /// When OCM last resolved a new artifact for the batch. A failure does not count, however often it
    /// changes, so a failing Resource blocks no other component.
    grew: Option<Instant>,
}

impl Batch {
    /// When the batch is to be accepted. `None` if the batch is empty.
    fn due(&mut self, quiet_time: Option<Duration>, now: Instant) -> Option<Instant> {
        if self.artifacts.is_empty() && !self.has_platform_version {
            self.began = None;
            return None;
        }
        let latest = *self.began.get_or_insert(now) + MAX_DELAY;
        let quiet = quiet_time.map(|time| *self.grew.get_or_insert(now) + time);
        Some(quiet.map_or(latest, |quiet| quiet.min(latest)))
    }
}

impl VersionDebouncer {
    pub fn new(taken: ResolvedArtifacts, platform_version: Option<String>) -> Self {
        Self { taken, platform_taken: platform_version, ..Self::default() }
    }

    /// Like [`update`](Self::update), but skips the work if `offered` has nothing new.
    pub fn follow(
        &mut self,
        offered: &Arc<Resolutions>,
        settle_time: Duration,
        now: Instant,
    ) -> Arc<ResolvedArtifacts> {
        self.exhausted.take_if(|(known, _)| known.as_ptr() != Arc::as_ptr(offered));
        if let Some((_, artifacts)) = &self.exhausted {
            return artifacts.clone();
        }
        let artifacts = Arc::new(self.update(offered, settle_time, now));
        if self.due.is_none() && self.seen.is_empty() {
            self.exhausted = Some((Arc::downgrade(offered), artifacts.clone()));
        }
        artifacts
    }

    /// Follows the edits of the OCM Components. Call this method after [`follow`](Self::follow).
    pub fn follow_components(
        &mut self,
        (input, offered): (&Arc<Blueprint>, &Resolutions),
        settle_time: Duration,
        now: Instant,
    ) {
        if !std::mem::replace(&mut self.input, Arc::downgrade(input)).ptr_eq(&self.input) {
            self.edits.note_input_edit(settle_time, now);
        }
        let is_rechecked = |u: &Unresolved| u.was_resolved && !u.has_failed && !u.is_overdue;
        let is_moving =
            !self.versions.artifacts.is_empty() || offered.unresolved.values().any(is_rechecked);
        self.edits.update(&offered.ocm_components, is_moving, settle_time, now);
        self.edits_due = self.edits.due(now);
    }

    /// The components whose chart may be about to change, since its OCM Component has.
    pub fn awaiting_components(&self, offered: &Resolutions) -> BTreeSet<Key> {
        let awaited = self.edits.awaited().filter_map(|key| offered.charts_from.get(key));
        awaited.flatten().cloned().collect()
    }

    /// Accepts the batches that are due, and returns the artifacts to render with.
    pub fn update(
        &mut self,
        offered: &Resolutions,
        settle_time: Duration,
        now: Instant,
    ) -> ResolvedArtifacts {
        self.note_new_artifacts(offered, now);
        self.note_platform_version(offered, now);
        let may_be_stale = self.sort_into_batches(offered, now);

        let pending = || offered.unresolved.values().filter(|u| !u.has_failed && !u.is_overdue);
        let all_answered = pending().next().is_none() && !may_be_stale;
        let answers_wait = if all_answered { Duration::ZERO } else { settle_time };
        let is_moving = pending().any(|resource| resource.was_resolved);
        let versions_wait = (!is_moving).then_some(settle_time);

        self.due = None;
        for (batch, wait, brings_platform) in [
            (&mut self.answers, Some(answers_wait), false),
            (&mut self.versions, versions_wait, true),
        ] {
            match batch.due(wait, now) {
                Some(due) if due <= now => {
                    self.taken.append(&mut std::mem::take(batch).artifacts);
                    if brings_platform {
                        self.platform_taken.clone_from(&offered.platform_version);
                    }
                }
                Some(due) => self.due = Some(self.due.map_or(due, |other| other.min(due))),
                None => {}
            }
        }
        let exists =
            |key: &Key| offered.artifacts.contains_key(key) || offered.unresolved.contains_key(key);
        self.taken.retain(|key, _| exists(key));
        self.seen.retain(|key, _| exists(key));
        self.batched.retain(|key, resolved| self.seen.get(key) == Some(resolved));
        offered.usable(&self.taken)
    }

    fn note_new_artifacts(&mut self, offered: &Resolutions, now: Instant) {
        for (key, resolved) in &offered.artifacts {
            if let Some(taken) = self.taken.get_mut(key)
                && taken != resolved
                && resolved.only_adds_digest_to(taken)
            {
                *taken = resolved.clone();
            }
            let taken = self.taken.get(key);
            if taken == Some(resolved) {
                self.seen.remove(key);
            } else if self.seen.insert(key.clone(), resolved.clone()).as_ref() != Some(resolved) {
                let is_version = taken.is_some_and(|taken| taken.lookup == resolved.lookup);
                let batch = if is_version { &mut self.versions } else { &mut self.answers };
                batch.grew = Some(now);
            }
        }
    }

    fn note_platform_version(&mut self, offered: &Resolutions, now: Instant) {
        let version = &offered.platform_version;
        if version.is_none() || self.taken.is_empty() {
            self.platform_taken.clone_from(version);
        }
        let is_new = *version != self.platform_taken;
        if std::mem::replace(&mut self.platform_seen, version.clone()) != *version && is_new {
            self.versions.grew = Some(now);
        }
        // A version from which nothing can be resolved is not the platform's.
        self.versions.has_platform_version = is_new && offered.unresolved.is_empty();
    }

    /// The version of the platform's own OCM component that goes with the accepted artifacts.
    pub fn platform_version(&self) -> Option<String> {
        self.platform_taken.clone()
    }

    /// Returns whether an answer may be the result of an earlier spec. OCM stamps a new generation
    /// on its old result when the Resource's configuration changes too.
    fn sort_into_batches(&mut self, offered: &Resolutions, now: Instant) -> bool {
        self.answers.artifacts.clear();
        self.versions.artifacts.clear();
        let mut may_be_stale = false;
        for mut artifacts in offered.complete() {
            artifacts.retain(|(key, resolved)| self.taken.get(key) != Some(resolved));
            let mut asks_anew = false;
            for (key, resolved) in &artifacts {
                let taken = self.taken.get(key);
                asks_anew |= taken.is_none_or(|taken| taken.lookup != resolved.lookup);
                may_be_stale |= taken.is_some_and(|taken| taken.artifact == resolved.artifact);
            }
            let batch = if asks_anew { &mut self.answers } else { &mut self.versions };
            for (key, resolved) in artifacts {
                batch.artifacts.insert(key.clone(), resolved.clone());
                // The quiet time starts again when a failure that blocked the artifact has ended. OCM may be
                // on its way to yet another version, and this Resource's turn may be to come.
                if self.batched.insert(key.clone(), resolved.clone()).as_ref() != Some(resolved) {
                    batch.grew = Some(now);
                }
            }
        }
        may_be_stale
    }

    /// The components for which OCM is about to bring something new.
    pub fn changing_components(&self, offered: &Resolutions) -> BTreeSet<Key> {
        let is_changing = |resource: &Key| {
            let unresolved = offered.unresolved.get(resource);
            self.answers.artifacts.contains_key(resource)
                || self.versions.artifacts.contains_key(resource)
                || unresolved.is_some_and(|state| state.cause.is_none() && !state.is_overdue)
        };
        // A pin replaces whatever OCM resolves.
        let counts = |resource: &Key| !offered.is_pinned(resource) && is_changing(resource);
        let changing = offered.by_component.iter().filter(|(_, all)| all.iter().any(counts));
        changing.map(|(component, _)| component.clone()).collect()
    }

    /// The `changing` components that have a new version which is not accepted yet.
    pub fn settling_components(
        &self,
        offered: &Resolutions,
        changing: &BTreeSet<Key>,
    ) -> BTreeSet<Key> {
        let is_new =
            |resource: &Key| self.seen.contains_key(resource) && !offered.is_pinned(resource);
        let has_failed =
            |resource: &Key| offered.unresolved.get(resource).is_some_and(|u| u.has_failed);
        let is_settling = |component: &&Key| {
            let all = offered.by_component.get(*component).map_or(&[][..], Vec::as_slice);
            all.iter().any(is_new) && !all.iter().any(has_failed)
        };
        changing.iter().filter(is_settling).cloned().collect()
    }

    /// When the next batch or waiting edit is due, if nothing changes until then.
    pub fn due(&self) -> Option<Instant> {
        self.due.into_iter().chain(self.edits_due).min()
    }
}
