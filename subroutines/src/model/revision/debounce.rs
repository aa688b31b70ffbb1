//! When new versions from OCM are taken in.
//!
//! OCM answers one Resource at a time, and the platform must move once, not once per answer. Only
//! the timing lives here: after a restart it starts again from the revision in force.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::model::content::Content;
use crate::model::render::{Pins, Resolutions};
use crate::object::Key;

/// Versions that keep changing are taken in after this long all the same.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// The resolutions that rendering uses, and those that wait to join them.
#[derive(Default)]
pub(crate) struct VersionDebouncer {
    taken: Pins,
    /// The newest pin of each Resource that differs from the taken one.
    seen: Pins,
    /// Those of them that have been in a batch.
    batched: Pins,
    /// For the components in which a Resource asks something new.
    answers: Batch,
    /// For those that only have new versions.
    versions: Batch,
    due: Option<Instant>,
}

#[derive(Default)]
struct Batch {
    /// The new pins of the components that could move now.
    pins: Pins,
    /// Since when it has had any.
    began: Option<Instant>,
    /// When OCM last brought a pin of its sort. A failure does not count, however often it
    /// changes, so a failing Resource holds no other component.
    grew: Option<Instant>,
}

impl Batch {
    /// When its pins are to be taken in, if it has any.
    fn due(&mut self, quiet_time: Option<Duration>, now: Instant) -> Option<Instant> {
        if self.pins.is_empty() {
            self.began = None;
            return None;
        }
        let latest = *self.began.get_or_insert(now) + MAX_DELAY;
        let quiet = quiet_time.map(|time| *self.grew.get_or_insert(now) + time);
        Some(quiet.map_or(latest, |quiet| quiet.min(latest)))
    }
}

impl VersionDebouncer {
    pub fn new(in_force: Option<&Content>) -> Self {
        Self { taken: in_force.map(Content::pins).unwrap_or_default(), ..Self::default() }
    }

    /// Takes in what is due, and returns the pins to render with.
    pub fn update(&mut self, offered: &Resolutions, settle_time: Duration, now: Instant) -> Pins {
        self.note_new_pins(offered, now);
        let may_be_stale = self.sort_into_batches(offered, now);

        let pending = || offered.unresolved.values().filter(|it| !it.has_failed && !it.is_overdue);
        let all_answered = pending().next().is_none() && !may_be_stale;
        let answers_wait = if all_answered { Duration::ZERO } else { settle_time };
        let is_moving = pending().any(|it| it.was_resolved);
        let versions_wait = (!is_moving).then_some(settle_time);

        self.due = None;
        for (batch, wait) in
            [(&mut self.answers, Some(answers_wait)), (&mut self.versions, versions_wait)]
        {
            match batch.due(wait, now) {
                Some(due) if due <= now => self.taken.append(&mut std::mem::take(batch).pins),
                Some(due) => self.due = Some(self.due.map_or(due, |other| other.min(due))),
                None => {}
            }
        }
        let exists =
            |key: &Key| offered.pins.contains_key(key) || offered.unresolved.contains_key(key);
        self.taken.retain(|key, _| exists(key));
        self.seen.retain(|key, _| exists(key));
        self.batched.retain(|key, pin| self.seen.get(key) == Some(pin));
        offered.usable(&self.taken)
    }

    fn note_new_pins(&mut self, offered: &Resolutions, now: Instant) {
        for (key, pin) in &offered.pins {
            let taken = self.taken.get(key);
            if taken == Some(pin) {
                self.seen.remove(key);
            } else if self.seen.insert(key.clone(), pin.clone()).as_ref() != Some(pin) {
                let is_version = taken.is_some_and(|taken| taken.lookup == pin.lookup);
                let batch = if is_version { &mut self.versions } else { &mut self.answers };
                batch.grew = Some(now);
            }
        }
    }

    /// Returns whether an answer may be the result of an earlier spec. OCM stamps a new generation
    /// on its old result when the Resource's configuration changes too.
    fn sort_into_batches(&mut self, offered: &Resolutions, now: Instant) -> bool {
        self.answers.pins.clear();
        self.versions.pins.clear();
        let mut may_be_stale = false;
        for mut pins in offered.complete() {
            pins.retain(|(key, pin)| self.taken.get(key) != Some(pin));
            let mut asks_anew = false;
            for (key, pin) in &pins {
                let taken = self.taken.get(key);
                asks_anew |= taken.is_none_or(|taken| taken.lookup != pin.lookup);
                may_be_stale |= taken.is_some_and(|taken| taken.artifact == pin.artifact);
            }
            let batch = if asks_anew { &mut self.answers } else { &mut self.versions };
            for (key, pin) in pins {
                batch.pins.insert(key.clone(), pin.clone());
                // The quiet time starts again when a failure that held the pin has ended. OCM may
                // be on its way to yet another version, and this Resource's turn may be to come.
                if self.batched.insert(key.clone(), pin.clone()).as_ref() != Some(pin) {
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
            self.answers.pins.contains_key(resource)
                || self.versions.pins.contains_key(resource)
                || unresolved.is_some_and(|it| it.cause.is_none() && !it.is_overdue)
        };
        let changing = offered.by_component.iter().filter(|(_, all)| all.iter().any(is_changing));
        changing.map(|(component, _)| component.clone()).collect()
    }

    /// When something that waits will be taken in, if nothing changes until then.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }
}
