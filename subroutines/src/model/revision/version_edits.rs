//! Keeping edits of values behind the edit of an OCM Component that they may belong to.
//!
//! One commit often raises the version and edits the values for it. The values are there at once, and
//! the chart only when OCM has resolved the Component and then each Resource.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::ocm::OcmComponent;
use crate::object::Key;

/// A version that does not exist must not block edits for ever.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Flux and Argo CD apply the profile of a commit before its Component.
const REST_OF_A_COMMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct VersionEdits {
    known: BTreeMap<Key, OcmComponent>,
    waits: BTreeMap<Key, VersionWait>,
}

struct VersionWait {
    deadline: Instant,
    /// When the Resources have had the time to notice the new version, if there is one.
    noticed: Option<Instant>,
}

impl VersionEdits {
    /// `is_moving` says that new versions of Resources are on their way, or wait to be accepted.
    pub fn update(
        &mut self,
        components: &BTreeMap<Key, OcmComponent>,
        is_moving: bool,
        settle_time: Duration,
        now: Instant,
    ) {
        for (key, component) in components {
            let before = self.known.get(key);
            // Without a settle time, a restart goes on with a plan that waited, which keeps its id.
            let is_edited = !component.is_resolved
                && before
                    .map_or(!settle_time.is_zero(), |old| old.generation != component.generation);
            let has_new_version = before.is_some_and(|before| before.version != component.version);
            if is_edited || has_new_version {
                let wait = VersionWait { deadline: now + MAX_WAIT, noticed: None };
                let wait = self.waits.entry(key.clone()).or_insert(wait);
                wait.noticed = has_new_version.then(|| now + settle_time).or(wait.noticed);
            }
        }
        self.waits.retain(|key, VersionWait { deadline, noticed }| {
            let is_unresolved = components.get(key).is_some_and(|c| !c.is_resolved);
            now < *deadline
                && (is_unresolved || noticed.is_some_and(|time| now < time || is_moving))
        });
        self.known.clone_from(components);
    }

    /// The input has been edited. The same commit may be about to edit a Component.
    pub fn note_input_edit(&mut self, settle_time: Duration, now: Instant) {
        for (key, _) in self.known.iter().filter(|(_, component)| component.is_from_git) {
            let noticed = Some(now + settle_time.min(REST_OF_A_COMMIT));
            self.waits
                .entry(key.clone())
                .or_insert(VersionWait { deadline: now + MAX_WAIT, noticed });
        }
    }

    /// The OCM Components whose charts' values wait.
    pub fn awaited(&self) -> impl Iterator<Item = &Key> {
        self.waits.keys()
    }

    /// When a wait may end although nothing else changes.
    pub fn due(&self, now: Instant) -> Option<Instant> {
        let end =
            |wait: &VersionWait| wait.noticed.filter(|time| now < *time).unwrap_or(wait.deadline);
        self.waits.values().map(end).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLE_TIME: Duration = Duration::from_secs(5);

    /// Whether values wait after each step: the second, the generation, the version that OCM has
    /// resolved for it if any, and whether Resources move.
    fn waits(steps: &[(u64, i64, Option<&str>, bool)]) -> Vec<bool> {
        let (mut edits, start, mut version) = (VersionEdits::default(), Instant::now(), None);
        let step = |&(second, generation, resolved, is_moving): &(u64, i64, Option<&str>, bool)| {
            version = resolved.map(str::to_owned).or(version.take());
            let is_resolved = resolved.is_some();
            let component = OcmComponent {
                generation,
                version: version.clone(),
                is_resolved,
                is_from_git: false,
            };
            let components = BTreeMap::from([(Key::new("home", "platform"), component)]);
            edits.update(&components, is_moving, SETTLE_TIME, start + Duration::from_secs(second));
            edits.awaited().next().is_some()
        };
        steps.iter().map(step).collect()
    }

    #[test]
    fn values_wait_until_the_resources_have_followed_a_new_version() {
        let steps = [
            (0, 1, Some("1"), false),
            (1, 2, None, false),
            (9, 2, Some("2"), false),
            (15, 2, Some("2"), true),
            (20, 2, Some("2"), false),
        ];
        assert_eq!(waits(&steps), [false, true, true, true, false]);
    }

    #[test]
    fn an_edit_that_keeps_the_version_holds_values_only_until_it_is_resolved() {
        let steps = [(0, 1, Some("1"), false), (1, 2, None, false), (2, 2, Some("1"), false)];
        assert_eq!(waits(&steps), [false, true, false]);
    }

    #[test]
    fn a_version_that_never_resolves_holds_values_for_a_minute_and_only_once() {
        let steps = [0, 59, 60, 61].map(|second| (second, 2, None, false));
        assert_eq!(waits(&steps), [true, true, false, false]);
    }
}
