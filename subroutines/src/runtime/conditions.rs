//! The only way to write a condition. It is given the time.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use platform_mesh_api::Reason;

use super::Blocked;
use super::chain::{Done, Outcome};
use crate::base::text::clipped;

const MAX_MESSAGE: usize = 4096;

/// The conditions that kstatus reads. All others are those of subroutines.
const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

pub(crate) fn of_subroutines(all: &[Condition]) -> impl Iterator<Item = &Condition> {
    all.iter().filter(|condition| ![READY, RECONCILING, STALLED].contains(&&*condition.type_))
}

/// The conditions of the next status.
pub(crate) struct Conditions<'a> {
    before: &'a [Condition],
    generation: Option<i64>,
    now: Time,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(before: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        // The server stores whole seconds, and the status must compare equal afterwards.
        let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
        Self { before, generation, now, list: Vec::new() }
    }

    pub fn add(&mut self, subroutine: &str, outcome: &Outcome) {
        match outcome {
            Ok(Done(note)) => self.set(subroutine, true, Reason::Complete, note),
            Err(blocked) => self.set(subroutine, false, blocked.reason, &blocked.message),
        }
    }

    /// Adds the subroutines' conditions as they were, each with the generation that it described.
    pub fn keep_earlier(&mut self) {
        self.list.extend(of_subroutines(self.before).cloned());
    }

    /// Adds `Ready`, which is False with `cause`, and the kstatus condition that goes with it.
    /// `stalled` is what another controller has given up on.
    pub fn finish(mut self, cause: Option<&Blocked>, stalled: Option<&Blocked>) -> Vec<Condition> {
        let Some(cause) = cause else {
            self.set(READY, true, Reason::Complete, "all subroutines completed successfully");
            return self.list;
        };
        self.set(READY, false, cause.reason, &cause.message);
        let (type_, Blocked { reason, message }) = match stalled {
            _ if cause.reason == Reason::InvalidInput => (STALLED, cause),
            Some(stalled) => (STALLED, stalled),
            None => (RECONCILING, cause),
        };
        self.set(type_, true, *reason, message);
        self.list
    }

    fn set(&mut self, type_: &str, holds: bool, reason: Reason, message: &str) {
        let status = if holds { "True" } else { "False" };
        let before = self.before.iter().find(|it| it.type_ == type_ && it.status == status);
        self.list.push(Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.as_str().into(),
            message: clipped(message.to_owned(), MAX_MESSAGE),
            observed_generation: self.generation,
            last_transition_time: before.map_or(&self.now, |it| &it.last_transition_time).clone(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64, before: &[Condition], cause: Option<Blocked>) -> Vec<Condition> {
        let now = Timestamp::from_millisecond(milliseconds).unwrap();
        Conditions::new(before, Some(3), now).finish(cause.as_ref(), None)
    }

    #[test]
    fn the_transition_time_is_whole_seconds_and_moves_only_with_the_status() {
        let first = at(1_500, &[], Some(Blocked::waiting("a")));
        let second = at(2_500, &first, Some(Blocked::new(Reason::Error, "b")));
        let third = at(3_500, &second, None);
        let times = [first, second, third].map(|it| it[0].last_transition_time.0.as_millisecond());
        assert_eq!(times, [1_000, 1_000, 3_000]);
    }

    #[test]
    fn invalid_input_is_stalled_and_a_wait_is_reconciling() {
        let types = |cause| at(0, &[], cause).into_iter().map(|it| it.type_).collect::<Vec<_>>();
        assert_eq!(types(None), [READY]);
        assert_eq!(types(Some(Blocked::waiting(""))), [READY, RECONCILING]);
        assert_eq!(types(Some(Blocked::invalid(""))), [READY, STALLED]);
    }

    #[test]
    fn a_long_message_is_cut() {
        let conditions = at(0, &[], Some(Blocked::waiting("é".repeat(MAX_MESSAGE))));
        assert!(conditions.iter().all(|it| it.message.len() <= MAX_MESSAGE));
    }
}
