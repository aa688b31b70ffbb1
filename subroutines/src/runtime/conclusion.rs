//! How a pass has ended, and the conditions that follow from that. Only this module makes
//! conditions.

use std::borrow::Cow;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use platform_mesh_api::Reason;

use super::{Blocked, Category};
use crate::base::clipped;

const MAX_MESSAGE: usize = 4096;

/// The conditions that kstatus reads. All other conditions belong to subroutines.
const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// Becomes a subroutine's condition.
pub(crate) type Outcome = Result<Done, Blocked>;

/// A subroutine's success, with the message of the True condition.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Done(pub String);

/// How a pass has ended. The default is a pass with nothing to report.
#[derive(Debug, Default)]
pub(crate) struct Conclusion {
    /// The outcomes by condition type. `None` if the pass ended before its first subroutine.
    pub outcomes: Option<Vec<(Cow<'static, str>, Outcome)>>,
    pub cause: Option<Blocked>,
    /// A blocker that does not end unless someone acts.
    pub stalled: Option<Blocked>,
}

impl<T: Into<Blocked>> From<T> for Conclusion {
    fn from(cause: T) -> Self {
        Self { cause: Some(cause.into()), ..Self::default() }
    }
}

impl Conclusion {
    /// The first subroutine that is not done gives the cause.
    pub fn of(outcomes: impl IntoIterator<Item = (impl Into<Cow<'static, str>>, Outcome)>) -> Self {
        let outcomes =
            Vec::from_iter(outcomes.into_iter().map(|(name, outcome)| (name.into(), outcome)));
        let cause = outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err()).cloned();
        Self { outcomes: Some(outcomes), cause, stalled: None }
    }

    /// Each subroutine that is not done, and why.
    pub fn blockers(&self) -> impl Iterator<Item = (&str, &Blocked)> {
        let outcomes = self.outcomes.iter().flatten();
        outcomes.filter_map(|(name, outcome)| Some((&**name, outcome.as_ref().err()?)))
    }

    pub fn has(&self, category: Category) -> bool {
        let mut all = self.blockers().map(|(_, blocked)| blocked).chain(&self.cause);
        all.any(|blocked| blocked.category == category)
    }

    /// The new conditions. A condition whose status is the same in `before` keeps its transition time.
    pub fn conditions(
        &self,
        before: &[Condition],
        generation: Option<i64>,
        now: Timestamp,
    ) -> Vec<Condition> {
        let condition = |type_: &str, is_true: bool, reason: Reason, message: &str| {
            let status = if is_true { "True" } else { "False" };
            let earlier = before.iter().find(|old| old.type_ == type_ && old.status == status);
            Condition {
                type_: type_.into(),
                status: status.into(),
                reason: reason.as_str().into(),
                message: clipped(message.to_owned(), MAX_MESSAGE),
                observed_generation: generation,
                last_transition_time: earlier
                    .map_or(as_stored(now), |old| old.last_transition_time.clone()),
            }
        };
        let blocked = |type_: &str, is_true, cause: &Blocked| {
            condition(type_, is_true, cause.category.reason(), &cause.message)
        };
        let of_outcome = |(type_, outcome): &(Cow<'_, str>, Outcome)| match outcome {
            Ok(Done(note)) => condition(type_, true, Reason::Complete, note),
            Err(cause) => blocked(type_, false, cause),
        };
        let mut conditions: Vec<_> = match &self.outcomes {
            Some(outcomes) => outcomes.iter().map(of_outcome).collect(),
            // Each condition keeps the generation that it described.
            None => of_subroutines(before).cloned().collect(),
        };
        let Some(cause) = &self.cause else {
            conditions.push(condition(
                READY,
                true,
                Reason::Complete,
                "all subroutines completed successfully",
            ));
            return conditions;
        };
        conditions.push(blocked(READY, false, cause));
        conditions.push(match &self.stalled {
            _ if cause.category == Category::InvalidInput => blocked(STALLED, true, cause),
            Some(stalled) => blocked(STALLED, true, stalled),
            None => blocked(RECONCILING, true, cause),
        });
        conditions
    }
}

pub(crate) fn of_subroutines(all: &[Condition]) -> impl Iterator<Item = &Condition> {
    all.iter().filter(|condition| ![READY, RECONCILING, STALLED].contains(&&*condition.type_))
}

pub(crate) fn ready(all: &[Condition]) -> Option<&Condition> {
    all.iter().find(|condition| condition.type_ == READY)
}

/// The status and the reason of `Ready`, as the labels of a gauge.
pub(crate) fn ready_labels(all: &[Condition]) -> [(&'static str, &str); 2] {
    let (status, reason) =
        ready(all).map_or(("Unknown", ""), |ready| (&ready.status, &ready.reason));
    [("ready", status), ("reason", reason)]
}

/// The server stores whole seconds, and the status must compare equal afterwards.
pub(crate) fn as_stored(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transition_time_moves_only_with_the_status_and_a_message_is_bounded() {
        let at = |second| Timestamp::new(second, 500).unwrap();
        let first =
            Conclusion::of([("A", Err(Blocked::waiting("x")))]).conditions(&[], Some(1), at(10));
        let long = Conclusion::of([("A", Err(Blocked::failed("y".repeat(9000))))]);
        let second = long.conditions(&first, Some(2), at(20));
        assert_eq!(second[0].last_transition_time, Time(Timestamp::from_second(10).unwrap()));
        assert!(second[0].message.len() < MAX_MESSAGE + 10);
        let third =
            Conclusion::of([("A", Ok(Done::default()))]).conditions(&second, Some(2), at(30));
        assert_eq!(third[0].last_transition_time.0.as_second(), 30);
    }

    #[test]
    fn invalid_input_and_what_has_stalled_are_not_reconciling() {
        let last = |cause, stalled| {
            let conclusion = Conclusion { stalled, ..Conclusion::of([("A", Err(cause))]) };
            conclusion.conditions(&[], None, Timestamp::UNIX_EPOCH).pop().unwrap().type_
        };
        assert_eq!(last(Blocked::waiting("x"), None), RECONCILING);
        assert_eq!(last(Blocked::invalid("x"), None), STALLED);
        assert_eq!(last(Blocked::failed("x"), Some(Blocked::failed("x"))), STALLED);
    }
}
