//! When resolutions are taken in.
//!
//! OCM answers one Resource at a time, and the platform must move once, not once per answer. Only
//! the timing lives here: after a restart it starts again from the revision in force.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Content;
use crate::object::Key;
use crate::render::{Pins, Resolutions, Unresolved};

/// Versions that keep changing are taken in after this long all the same.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// The resolutions that rendering uses, and those that wait to join them.
#[derive(Default)]
pub(crate) struct Intake {
    taken: Pins,
    /// Answers to questions that are new, and the questions that are still open.
    answers: Batch<(Pins, BTreeMap<Key, Unresolved>)>,
    /// New versions for questions that were answered before.
    versions: Batch<Pins>,
    due: Option<Instant>,
}

#[derive(Default)]
struct Batch<T> {
    content: T,
    /// When it began to fill, and when it last changed.
    times: Option<(Instant, Instant)>,
}

impl<T: PartialEq + Default> Batch<T> {
    fn observe(&mut self, content: T, now: Instant) {
        if content == T::default() {
            *self = Self::default();
        } else if content != self.content {
            *self =
                Self { content, times: Some((self.times.map_or(now, |(began, _)| began), now)) };
        }
    }
}

impl Intake {
    pub fn new(in_force: Option<&Content>) -> Self {
        let components = in_force.into_iter().flat_map(|content| content.components.values());
        let taken = components.flat_map(|component| component.pins.clone()).collect();
        Self { taken, ..Self::default() }
    }

    /// Takes in what is due, and returns the pins to render with. A Resource that is unresolved
    /// now has none, whatever it had before.
    pub fn update(&mut self, offered: &Resolutions, settle_time: Duration, now: Instant) -> Pins {
        let (mut answers, mut versions) = (Pins::new(), Pins::new());
        for (key, pin) in &offered.pins {
            match self.taken.get(key) {
                Some(taken) if taken == pin => {}
                Some(taken) if taken.lookup == pin.lookup => {
                    drop(versions.insert(key.clone(), pin.clone()))
                }
                _ => drop(answers.insert(key.clone(), pin.clone())),
            }
        }
        let all_answered = !offered.unresolved.values().any(|state| *state == Unresolved::Pending);
        self.answers.observe((answers, offered.unresolved.clone()), now);
        self.versions.observe(versions, now);

        let answers_due = (self.answers.times.filter(|_| !self.answers.content.0.is_empty()))
            .map(|(_, changed)| if all_answered { now } else { changed + settle_time });
        let versions_due = self
            .versions
            .times
            .map(|(began, changed)| (changed + settle_time).min(began + MAX_DELAY));
        if answers_due.is_some_and(|due| due <= now) {
            self.taken.append(&mut self.answers.content.0);
        }
        if versions_due.is_some_and(|due| due <= now) {
            self.taken.append(&mut std::mem::take(&mut self.versions).content);
        }
        self.due = [answers_due, versions_due].into_iter().flatten().filter(|due| *due > now).min();

        self.taken.retain(|key, _| {
            offered.pins.contains_key(key) || offered.unresolved.contains_key(key)
        });
        let is_current =
            |key: &Key, lookup| offered.pins.get(key).is_some_and(|pin| pin.lookup == lookup);
        let current = self.taken.iter().filter(|(key, pin)| is_current(key, pin.lookup));
        current.map(|(key, pin)| (key.clone(), pin.clone())).collect()
    }

    /// When something that waits will be taken in, if nothing changes until then.
    pub fn due(&self) -> Option<Instant> {
        self.due
    }
}
