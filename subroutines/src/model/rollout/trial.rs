//! Judging a component that has moved: its soak time, its timeout and its failure. The caller gives the time.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::graph::Observation;
use crate::model::content::Trial;
use crate::model::controls::RolloutSettings;
use crate::model::health::Readiness;
use crate::model::workload::Crash;
use crate::object::Key;

pub(super) enum Verdict {
    Done,
    Failed(String),
    /// The component has crashed during its soak time.
    Crashed(String),
    /// The verdict is open. It comes at this time at the latest, unless the component waits for someone.
    Open(Option<Timestamp>),
}

/// What the verdict on one component depends on, besides its trial.
pub(super) struct Evidence<'a> {
    pub key: &'a Key,
    pub seen: &'a Observation,
    pub is_reversed: bool,
    /// Flux holds the release because a dependency is not Ready.
    pub is_queued: bool,
    pub settings: RolloutSettings,
    pub now: Timestamp,
}

impl Verdict {
    /// The message names the component, which a workload's name need not do.
    pub fn failed(key: &Key, seen: &Observation, cause: &str) -> Self {
        Self::Failed(if seen.cause.is_some() {
            format!("{key} has failed: {cause}")
        } else {
            cause.into()
        })
    }
}

impl Trial {
    pub(super) fn starting(seen: &Observation, now: Timestamp) -> Self {
        Self { since: Some(now), has_old_failure: seen.has_failed(), ..Self::default() }
    }

    /// Notes since when the component is up without a crash. Returns the crash that has ended such a time.
    pub(super) fn note<'a>(&mut self, seen: &'a Observation, now: Timestamp) -> Option<&'a Crash> {
        let new_crash = seen.crash.as_ref().filter(|crash| Some(crash.time) > self.known_crash);
        let earlier = self.ready_since.take();
        if seen.is_up() {
            // Another replica's clock may have been ahead.
            self.ready_since =
                Some(earlier.filter(|_| new_crash.is_none()).unwrap_or(now).min(now));
            self.known_crash = new_crash.map(|crash| crash.time).or(self.known_crash);
        }
        new_crash.filter(|_| earlier.is_some())
    }

    /// Whether the component has stayed up for the `soak` time.
    pub(super) fn has_run_well(&self, soak: Duration, now: Timestamp) -> bool {
        self.ready_since.is_some_and(|since| after(since, soak) <= now)
    }

    pub(super) fn judge(&mut self, evidence: &Evidence<'_>) -> Verdict {
        let &Evidence { key, seen, is_reversed, is_queued, settings, now } = evidence;
        let soak = if is_reversed || self.has_soaked { Duration::ZERO } else { settings.soak };
        self.has_old_failure &= seen.has_failed() || seen.is_behind;
        if let Some(crash) = self.note(seen, now).filter(|_| !soak.is_zero()) {
            return Verdict::Crashed(format!(
                "{key} has crashed during its soak time: {}",
                crash.message
            ));
        }
        if let Some(ready_since) = self.ready_since {
            (self.has_been_ready, self.is_restored) = (true, false);
            let done = after(ready_since, soak);
            return match done <= now {
                true if seen.is_shaky && !soak.is_zero() => Verdict::Open(None),
                true => Verdict::Done,
                false => Verdict::Open(Some(done)),
            };
        }

        // Flux retries by itself what a rollback has given it, and nothing older is left to go back to.
        let counts = match seen.readiness {
            Readiness::Failed { is_final, .. } => is_final || !is_reversed,
            Readiness::Degraded(_) => !is_reversed,
            _ => false,
        };
        if let Some(cause) = seen.readiness.failure()
            && counts
            && !(seen.is_behind || self.has_old_failure || self.is_restored)
        {
            return Verdict::failed(key, seen, cause);
        }
        // The timeout is not for people, and not for dependencies.
        if seen.is_paused || is_queued || matches!(seen.readiness, Readiness::AwaitingApproval(_)) {
            self.since = None;
            return Verdict::Open(None);
        }
        if self.is_delayed && seen.busy_for.is_none() {
            (self.since, self.is_delayed) = (None, false);
        }
        let since = *self.since.insert(self.since.unwrap_or(now).min(now));
        // The time that the component may have spent soaking does not count.
        let mut deadline = after(
            since,
            settings.timeout + if self.has_been_ready { soak } else { Duration::ZERO },
        );
        if let Some(busy_for) = seen.busy_for {
            // Flux finishes a wait before it reads a new spec. A short delay is not worth a write.
            let noticeable = after(since, settings.timeout / 4);
            self.is_delayed |= noticeable <= now;
            deadline = if self.is_delayed { after(deadline, busy_for) } else { noticeable };
        }
        if now < deadline {
            return Verdict::Open(Some(deadline));
        }
        let time = SignedDuration::try_from(settings.timeout).unwrap_or_default();
        let cause = seen.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
        Verdict::Failed(
            seen.readiness
                .failure()
                .map_or_else(|| format!("{key} is not Ready after {time:#}{cause}"), String::from),
        )
    }
}

fn after(time: Timestamp, duration: Duration) -> Timestamp {
    time.saturating_add(duration).unwrap_or(Timestamp::MAX)
}
