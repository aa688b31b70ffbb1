//! One look at a rollout: who is done, who has failed, and whose turn it is. It is given the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};

use super::begin::only_installs;
use super::order::Order;
use super::{RetryRequest, RolloutProgress};
use crate::base::{Digest, clipped};
use crate::model::content::{Content, RolloutRecord};
use crate::model::controls::RolloutSettings;
use crate::model::health::Readiness;
use crate::object::Key;

const MAX_FAILURE: usize = 600;

/// What the cluster shows of a component.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Observation {
    pub readiness: Readiness,
    /// Whether its objects are those of the new revision, so that `readiness` is about that.
    pub is_written: bool,
    /// Someone has paused one of them.
    pub is_paused: bool,
    /// The server has refused the latest write to one of them.
    pub is_refused: bool,
}

/// The times of the components that are moving. A restart loses them, so those waits start anew.
#[derive(Default)]
pub(crate) struct Clocks(BTreeMap<Key, Clock>);

impl Clocks {
    /// Takes note of what was failing after a pass's writes. Any later failure of the others is new.
    pub fn note_failing(&mut self, is_failing: impl Fn(&Key) -> bool) {
        for (key, clock) in &mut self.0 {
            clock.has_old_failure &= is_failing(key);
        }
    }
}

struct Clock {
    /// Of what it moves to. The clock runs on under a later revision that asks the same.
    entry: Digest,
    /// When its timeout began to run.
    since: Instant,
    ready_since: Option<Instant>,
    has_been_ready: bool,
    /// At the look before, it was paused or behind a dependency.
    was_held: bool,
    /// It was failing when it began to move, and still is. That may be the old failure.
    has_old_failure: bool,
}

/// The result of one look.
#[derive(Default)]
pub(crate) struct Advance {
    pub progress: RolloutProgress,
    pub waits: BTreeMap<Key, String>,
    pub soaking: BTreeSet<Key>,
    /// When the next soak time or timeout ends. `None` if none is running.
    pub due: Option<Instant>,
}

/// `observed` has every component of `content` with a release or a part in the rollout.
pub(crate) fn advance(
    (content, record): (&Content, &RolloutRecord),
    progress: &RolloutProgress,
    settings: RolloutSettings,
    observed: &BTreeMap<Key, Observation>,
    retry: Option<&RetryRequest>,
    Clocks(clocks): &mut Clocks,
    now: Instant,
) -> Advance {
    let soak = if record.is_reversed { Duration::ZERO } else { settings.soak };
    let mut look = Look {
        content,
        is_reversed: record.is_reversed,
        halts: !only_installs(&record.members),
        settings: RolloutSettings { soak, ..settings },
        observed,
        clocks,
        now,
        result: Advance { progress: progress.clone(), ..Advance::default() },
    };
    let order = Order::new(content, record.is_reversed);
    look.resume(retry);
    look.judge(&order);
    look.start(&order);

    let Look { mut result, clocks, .. } = look;
    clocks.retain(|key, _| result.progress.states.get(key) == Some(&Moving));
    if !result.progress.is_halted() {
        result.progress.failure.clear();
    }
    result
}

struct Look<'a> {
    content: &'a Content,
    is_reversed: bool,
    halts: bool,
    settings: RolloutSettings,
    observed: &'a BTreeMap<Key, Observation>,
    clocks: &'a mut BTreeMap<Key, Clock>,
    now: Instant,
    result: Advance,
}

impl<'a> Look<'a> {
    fn members(&self) -> Vec<(&'a Key, &'a Observation, RolloutState)> {
        let with_state = |(key, seen)| Some((key, seen, *self.result.progress.states.get(key)?));
        self.observed.iter().filter_map(with_state).collect()
    }

    /// Takes in a request to retry, and what has moved without our knowing.
    fn resume(&mut self, retry: Option<&RetryRequest>) {
        let retry = retry.filter(|it| it.token() != self.result.progress.retry);
        let is_last_step = self.result.progress.with_state(Waiting).next().is_none();
        for (key, seen, state) in self.members() {
            let is_retried = retry.is_some_and(|it| it.covers(key) || !seen.has_failed());
            let moves = match state {
                Waiting => seen.is_written || !self.settings.is_ordered,
                // If nobody waits for it, there is nothing to resume.
                Failed => is_retried || (is_last_step && seen.is_up()),
                _ => false,
            };
            if moves {
                self.set_moving(key, seen);
            }
        }
        if let Some(retry) = retry {
            retry.token().clone_into(&mut self.result.progress.retry);
        }
    }

    /// Finds out which of those that have moved are done, and which have failed.
    fn judge(&mut self, order: &Order<'_>) {
        let (up, down): (Vec<_>, Vec<_>) =
            self.members().into_iter().partition(|(_, seen, _)| seen.is_up());
        for (key, seen, _) in up.into_iter().filter(|(.., state)| *state == Moving) {
            self.watch(key, seen, false);
        }
        let states = &self.result.progress.states;
        // Flux holds a release while a dependency is not Ready, which is not its fault.
        let queued = order.first_open(|key| !self.is_reversed && states.get(key) == Some(&Moving));
        for (key, seen, state) in down {
            let failure = match state {
                Done => seen.readiness.failure().map(str::to_owned),
                Moving => self.watch(key, seen, queued.contains_key(key)),
                _ => None,
            };
            if let Some(failure) = failure.filter(|_| self.halts) {
                if !self.result.progress.is_halted() {
                    self.result.progress.failure = clipped(failure, MAX_FAILURE);
                }
                self.result.progress.states.insert(key.clone(), Failed);
            }
        }
    }

    /// Follows a moving component, and returns its failure if it has one.
    fn watch(&mut self, key: &Key, seen: &Observation, is_queued: bool) -> Option<String> {
        let (RolloutSettings { soak, timeout, .. }, now) = (self.settings, self.now);
        if self.clocks.get(key).is_none_or(|clock| clock.entry != self.digest(key)) {
            self.wind_clock(key, seen.has_failed() && !seen.is_written);
        }
        let clock = self.clocks.get_mut(key)?;
        clock.has_old_failure &= seen.has_failed() || !seen.is_written;
        if seen.is_up() {
            let done = *clock.ready_since.get_or_insert(now) + soak;
            clock.has_been_ready = true;
            if done <= now {
                self.result.progress.states.insert(key.clone(), Done);
            } else {
                self.result.soaking.insert(key.clone());
                self.wake_at(done);
            }
            return None;
        }
        clock.ready_since = None;
        // The timeout is not for people.
        let awaits_approval = matches!(seen.readiness, Readiness::AwaitingApproval(_));
        let is_held = seen.is_paused || awaits_approval || is_queued;
        if std::mem::replace(&mut clock.was_held, is_held) || is_held {
            clock.since = now;
        }
        // The time that it may have spent soaking does not count.
        let deadline =
            clock.since + timeout + if clock.has_been_ready { soak } else { Duration::ZERO };
        let is_own_failure = seen.is_written && !clock.has_old_failure;
        match seen.readiness.failure() {
            Some(cause) if is_own_failure || deadline <= now => Some(cause.to_owned()),
            _ if deadline <= now => {
                let time = SignedDuration::try_from(timeout).unwrap_or_default();
                Some(format!("{key} is not Ready after {time:#}"))
            }
            _ if is_held => None,
            _ => {
                self.wake_at(deadline);
                None
            }
        }
    }

    /// Lets those move whose turn it is, and notes why the others wait.
    fn start(&mut self, order: &Order<'a>) {
        let (members, states) = (self.members(), &self.result.progress.states);
        let is_down = |key: &Key| self.observed.get(key).is_some_and(|it| !it.is_up());
        let open = order.first_open(|key| {
            states.get(key).is_some_and(|state| *state != Done)
                || (!self.is_reversed && is_down(key))
        });
        let needed = order.first_open(|key| self.is_reversed && states.get(key) == Some(&Moving));
        let unfinished = members.iter().filter(|(.., state)| *state != Done);
        let lowest_wave = unfinished.map(|(key, ..)| (order.wave(key), *key)).min();
        let moving = || members.iter().filter(|(.., state)| *state == Moving);
        let is_in_doubt = |key: &Key| self.clocks.get(key).is_some_and(|it| it.has_old_failure);
        let in_doubt =
            moving().find(|(key, seen, _)| self.halts && (seen.is_refused || is_in_doubt(key)));
        let in_doubt = in_doubt.map(|(key, ..)| *key);
        let mut at_work =
            moving().filter(|(_, seen, _)| !seen.is_paused && !seen.has_failed()).count();
        let is_halted = self.result.progress.is_halted();

        for &key in &order.sequence {
            let Some(seen) = self.observed.get(key) else { continue };
            if self.result.progress.states.get(key) != Some(&Waiting) {
                continue;
            }
            let lower = lowest_wave.filter(|(wave, _)| *wave < order.wave(key));
            let why = match (open.get(key), lower, in_doubt) {
                _ if is_halted => "the rollout is halted".into(),
                // Flux would not take its dependant back while it is down, so neither would ever go.
                _ if needed.contains_key(key) && !seen.readiness.is_up() => {
                    self.set_moving(key, seen);
                    continue;
                }
                (Some(other), ..) if self.result.progress.states.contains_key(other) => {
                    format!("the component waits for {}", other.name())
                }
                (Some(other), ..) => {
                    format!("the component waits for {}, which is not Ready", other.name())
                }
                (_, Some((_, other)), _) => {
                    format!("the component waits for {}, of an earlier wave", other.name())
                }
                (.., Some(other)) => {
                    format!("the component waits until {} has recovered", other.name())
                }
                _ if seen.is_paused => "the component is paused".into(),
                _ if at_work >= self.settings.max_parallel => {
                    "the component waits, as maxParallel is reached".into()
                }
                _ => {
                    at_work += 1;
                    self.set_moving(key, seen);
                    continue;
                }
            };
            self.result.waits.insert(key.clone(), why);
        }
    }

    fn set_moving(&mut self, key: &Key, seen: &Observation) {
        self.result.progress.states.insert(key.clone(), Moving);
        self.wind_clock(key, seen.has_failed());
        self.wake_at(self.now + self.settings.timeout);
    }

    fn wind_clock(&mut self, key: &Key, has_old_failure: bool) {
        let (entry, since) = (self.digest(key), self.now);
        let clock = Clock {
            entry,
            since,
            ready_since: None,
            has_been_ready: false,
            was_held: false,
            has_old_failure,
        };
        self.clocks.insert(key.clone(), clock);
    }

    fn digest(&self, key: &Key) -> Digest {
        self.content.components.get(key).map_or(Digest::of(""), |entry| entry.digest())
    }

    fn wake_at(&mut self, time: Instant) {
        self.result.due = Some(self.result.due.map_or(time, |due| due.min(time)));
    }
}

impl Observation {
    fn has_failed(&self) -> bool {
        self.readiness.failure().is_some()
    }

    fn is_up(&self) -> bool {
        self.is_written && self.readiness.is_up()
    }
}
