//! The loop breaker: how often one wish may be written to one object.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::cluster::{Failure, Retry};
use crate::digest::Digest;
use crate::object::ObjectRef;

/// This many undone writes in a row are repaired at once. Later ones wait, longer each time.
const FREE_REPAIRS: f64 = 3.0;
const PAUSES: [u64; 4] = [5, 15, 30, 60];
/// For each such span that a write holds, one earlier undoing is forgiven.
const FORGIVEN_AFTER: Duration = Duration::from_secs(15);
const WINDOW: Duration = Duration::from_secs(60);
const WRITES_PER_WINDOW: usize = 8;
/// A contest is over when a write has held this long.
const CALM: Duration = Duration::from_secs(5);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// An object, with the id of its cluster.
pub(super) type Place = (Digest, ObjectRef);

#[derive(Default)]
pub(super) struct Breaker(HashMap<Place, Record>);

pub(super) enum Verdict {
    Write,
    Contested { until: Instant },
    Failing { until: Instant, failure: Failure },
}

struct Record {
    wish: Digest,
    /// The latest successful writes of this wish, oldest first.
    writes: VecDeque<Instant>,
    strikes: f64,
    /// What was undone since the latest write, and by whom.
    undone: Option<String>,
    /// The contest that the latest write may have ended.
    contest: Option<String>,
    failing: Option<(Failure, Instant, Retry)>,
}

impl Breaker {
    /// Whether a difference may be written now. A new wish always may.
    pub fn ask(&mut self, place: &Place, wish: Digest, contest: &str, now: Instant) -> Verdict {
        let Some(record) = self.0.get_mut(place).filter(|record| record.wish == wish) else {
            return Verdict::Write;
        };
        if let Some((failure, until, _)) =
            record.failing.as_ref().filter(|(_, until, _)| now < *until)
        {
            return Verdict::Failing { until: *until, failure: failure.clone() };
        }
        let Some(&latest) = record.writes.back() else { return Verdict::Write };
        if record.undone.replace(contest.to_owned()).is_none() {
            let forgiven = (now - latest).div_duration_f64(FORGIVEN_AFTER);
            record.strikes = ((record.strikes - forgiven).max(0.0) + 1.0).min(FREE_REPAIRS + 4.0);
        }
        let level = (record.strikes.ceil() - FREE_REPAIRS).max(0.0) as usize;
        let pause = PAUSES.iter().take(level).next_back().copied().unwrap_or_default();
        let window_ends =
            record.writes.front().filter(|_| record.writes.len() == WRITES_PER_WINDOW);
        let until =
            (latest + Duration::from_secs(pause)).max(window_ends.map_or(now, |t| *t + WINDOW));
        if until <= now {
            return Verdict::Write;
        }
        record.contest = Some(contest.to_owned());
        Verdict::Contested { until }
    }

    pub fn wrote(&mut self, place: Place, wish: Digest, now: Instant) {
        let record = self.record(place, wish);
        if record.writes.len() == WRITES_PER_WINDOW {
            record.writes.pop_front();
        }
        record.writes.push_back(now);
        (record.undone, record.failing) = (None, None);
    }

    /// Returns when to try again.
    pub fn failed(
        &mut self,
        place: Place,
        wish: Digest,
        failure: Failure,
        now: Instant,
    ) -> Instant {
        let record = self.record(place, wish);
        let mut retry = match record.failing.take() {
            Some((earlier, _, retry)) if earlier.is_transient() == failure.is_transient() => retry,
            _ if failure.is_transient() => Retry::quick(),
            _ => Retry::slow(),
        };
        let until = now + retry.next_delay();
        record.failing = Some((failure, until, retry));
        until
    }

    /// For an object that is as wanted: the contest that is too recent to be called over, and
    /// when it will be. Without this the condition would flicker with every repair.
    pub fn lingering(
        &mut self,
        place: &Place,
        wish: Digest,
        now: Instant,
    ) -> Option<(String, Instant)> {
        let record = self.0.get_mut(place).filter(|record| record.wish == wish)?;
        let calm = *record.writes.back()? + CALM;
        record.contest.take_if(|_| calm <= now);
        Some((record.contest.clone()?, calm))
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, record| {
            let failed = record.failing.as_ref().map(|(_, until, _)| until);
            record.writes.back().max(failed).is_some_and(|latest| now < *latest + FORGOTTEN_AFTER)
        });
    }

    fn record(&mut self, place: Place, wish: Digest) -> &mut Record {
        let fresh = || Record {
            wish,
            writes: VecDeque::new(),
            strikes: 0.0,
            undone: None,
            contest: None,
            failing: None,
        };
        let record = self.0.entry(place).or_insert_with(fresh);
        if record.wish != wish {
            *record = fresh();
        }
        record
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::object::Kind;

    /// The seconds at which writes happen, when each is undone after the next of `holds`.
    fn writes(holds: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let place = (Digest::of(""), ObjectRef::new(Kind::HELM_RELEASE, "ns", "a"));
        let (mut breaker, wish, start) = (Breaker::default(), Digest::of("wish"), Instant::now());
        let (mut now, mut times) = (start, Vec::new());
        for hold in holds {
            if let Verdict::Contested { until } = breaker.ask(&place, wish, "", now) {
                assert!(matches!(breaker.ask(&place, Digest::of("new"), "", now), Verdict::Write));
                now = until;
                assert!(matches!(breaker.ask(&place, wish, "", now), Verdict::Write));
            }
            breaker.wrote(place.clone(), wish, now);
            times.push((now - start).as_secs());
            now += Duration::from_secs(hold);
        }
        times
    }

    #[test]
    fn a_fight_slows_to_one_write_a_minute() {
        assert_eq!(writes([0; 9]), [0, 0, 0, 0, 5, 20, 50, 110, 170]);
    }

    #[test]
    fn an_undoing_now_and_then_is_always_repaired_at_once() {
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
