//! The loop breaker: how often the same desired state may be written to one object.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::base::Digest;
use crate::object::ObjectRef;
use crate::runtime::cluster::{Failure, Retry};

/// This many reverted writes in a row are repeated at once. Later writes wait, longer each time.
const IMMEDIATE_REPEATS: f64 = 3.0;
const PAUSES: [u64; 4] = [5, 15, 30, 60];
/// The count of reverts drops by one for each such span without a revert.
const DECAY_PERIOD: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(60);
const WRITES_PER_WINDOW: usize = 8;
/// A conflict is over when a write has held this long.
const CONFLICT_ENDS_AFTER: Duration = Duration::from_secs(5);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// An object, with the id of its cluster.
pub(super) type ClusterObjectRef = (Digest, ObjectRef);

#[derive(Default)]
pub(super) struct Breaker(HashMap<ClusterObjectRef, WriteHistory>);

pub(super) enum Permission {
    Write,
    Conflict { until: Instant },
    Failing { until: Instant, failure: Failure },
}

struct WriteHistory {
    desired: Digest,
    /// The latest successful writes of this desired state, oldest first.
    writes: VecDeque<Instant>,
    reverts: f64,
    /// What was reverted since the latest write, and by whom.
    reverted: Option<String>,
    /// The conflict that the latest write may have ended.
    conflict: Option<String>,
    failing: Option<(Failure, Instant, Retry)>,
}

impl Breaker {
    /// Why the latest write to the object has failed, if it has.
    pub fn failure_of(&self, object: &ClusterObjectRef) -> Option<&Failure> {
        self.0.get(object)?.failing.as_ref().map(|(failure, ..)| failure)
    }

    /// Whether a difference may be written now. A new desired state always may.
    pub fn ask(
        &mut self,
        object: &ClusterObjectRef,
        desired: Digest,
        conflict: &str,
        now: Instant,
    ) -> Permission {
        let Some(history) = self.0.get_mut(object).filter(|history| history.desired == desired)
        else {
            return Permission::Write;
        };
        if let Some((failure, until, _)) =
            history.failing.as_ref().filter(|(_, until, _)| now < *until)
        {
            return Permission::Failing { until: *until, failure: failure.clone() };
        }
        let Some(&latest) = history.writes.back() else { return Permission::Write };
        if history.reverted.replace(conflict.to_owned()).is_none() {
            let decay = (now - latest).div_duration_f64(DECAY_PERIOD);
            history.reverts =
                ((history.reverts - decay).max(0.0) + 1.0).min(IMMEDIATE_REPEATS + 4.0);
        }
        let level = (history.reverts.ceil() - IMMEDIATE_REPEATS).max(0.0) as usize;
        let pause = PAUSES.iter().take(level).next_back().copied().unwrap_or_default();
        let window_ends =
            history.writes.front().filter(|_| history.writes.len() == WRITES_PER_WINDOW);
        let until =
            (latest + Duration::from_secs(pause)).max(window_ends.map_or(now, |t| *t + WINDOW));
        if until <= now {
            return Permission::Write;
        }
        history.conflict = Some(conflict.to_owned());
        Permission::Conflict { until }
    }

    pub fn wrote(&mut self, object: ClusterObjectRef, desired: Digest, now: Instant) {
        let history = self.history(object, desired);
        if history.writes.len() == WRITES_PER_WINDOW {
            history.writes.pop_front();
        }
        history.writes.push_back(now);
        (history.reverted, history.failing) = (None, None);
    }

    /// Records a failed write, and returns when to try again.
    pub fn failed(
        &mut self,
        object: ClusterObjectRef,
        desired: Digest,
        failure: Failure,
        now: Instant,
    ) -> Instant {
        let history = self.history(object, desired);
        let mut retry = match history.failing.take() {
            Some((earlier, _, retry)) if earlier.is_transient() == failure.is_transient() => retry,
            _ if failure.is_transient() => Retry::quick(),
            _ => Retry::slow(),
        };
        let until = now + retry.next_delay();
        history.failing = Some((failure, until, retry));
        until
    }

    /// The conflict over an object that is as desired, if the conflict is too recent to be called over, and
    /// the time when it will be over. Without this delay the condition would flicker with every repair.
    pub fn recent_conflict(
        &mut self,
        object: &ClusterObjectRef,
        desired: Digest,
        now: Instant,
    ) -> Option<(String, Instant)> {
        let history = self.0.get_mut(object).filter(|history| history.desired == desired)?;
        let ends_at = *history.writes.back()? + CONFLICT_ENDS_AFTER;
        history.conflict.take_if(|_| ends_at <= now);
        Some((history.conflict.clone()?, ends_at))
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, history| {
            let failed = history.failing.as_ref().map(|(_, until, _)| until);
            history.writes.back().max(failed).is_some_and(|latest| now < *latest + FORGOTTEN_AFTER)
        });
    }

    fn history(&mut self, object: ClusterObjectRef, desired: Digest) -> &mut WriteHistory {
        let fresh = || WriteHistory {
            desired,
            writes: VecDeque::new(),
            reverts: 0.0,
            reverted: None,
            conflict: None,
            failing: None,
        };
        let history = self.0.entry(object).or_insert_with(fresh);
        if history.desired != desired {
            *history = fresh();
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::object::Kind;

    /// The seconds at which writes happen, when each is reverted after the next of `holds`.
    fn writes(holds: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let object = (Digest::of(""), ObjectRef::new(Kind::SECRET, "ns", "a"));
        let (mut breaker, desired, start) =
            (Breaker::default(), Digest::of("desired"), Instant::now());
        let (mut now, mut times) = (start, Vec::new());
        for hold in holds {
            if let Permission::Conflict { until } = breaker.ask(&object, desired, "", now) {
                assert!(matches!(
                    breaker.ask(&object, Digest::of("new"), "", now),
                    Permission::Write
                ));
                now = until;
                assert!(matches!(breaker.ask(&object, desired, "", now), Permission::Write));
            }
            breaker.wrote(object.clone(), desired, now);
            times.push((now - start).as_secs());
            now += Duration::from_secs(hold);
        }
        times
    }

    #[test]
    fn a_conflict_slows_to_one_write_a_minute() {
        assert_eq!(writes([0; 9]), [0, 0, 0, 0, 5, 20, 50, 110, 170]);
    }

    #[test]
    fn a_revert_now_and_then_is_always_repaired_at_once() {
        assert_eq!(writes([15; 30]), (0..30).map(|n| n * 15).collect::<Vec<_>>());
    }

    proptest! {
        #[test]
        fn no_minute_has_more_than_eight_writes(holds in prop::collection::vec(0..25_u64, 9..40)) {
            for nine in writes(holds).windows(9) {
                prop_assert!(nine[8] - nine[0] >= 60, "{nine:?}");
            }
        }
    }
}
