//! Runs the subroutines of one pass, measures them, and keeps their outcomes for the conditions.
//!
//! A subroutine is an async function that takes what it needs as arguments. It must be idempotent
//! and must not sleep: whatever it reads starts another pass when it changes.

use std::time::Instant;

use platform_mesh_api::Reason;
use tracing::Instrument;

use super::Blocked;
use super::metrics::{self, Action};

/// Becomes a subroutine's condition.
pub(crate) type Outcome = Result<Done, Blocked>;

/// With the message of the True condition.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Done(pub String);

/// What a subroutine returns if later ones use its result. It can be blocked and still have one.
pub(crate) struct Finished<T> {
    pub output: T,
    pub outcome: Outcome,
}

impl From<Outcome> for Finished<()> {
    fn from(outcome: Outcome) -> Self {
        Self { output: (), outcome }
    }
}

/// Something that a subroutine needs, or why it is not there. A subroutine is called as
/// `need.map(|it| subroutine(it))`, so it cannot run without it.
pub(crate) type Needed<'a, T> = Result<T, &'a Blocked>;

/// Combines needs. If several are unmet, the first is named.
pub(crate) trait Needs<'a, T> {
    /// Both values.
    fn and_also<U>(self, other: Needed<'a, U>) -> Needed<'a, (T, U)>;

    /// The same value, once the condition of `earlier` is True.
    fn after<U>(self, earlier: &'a Turn<U>) -> Needed<'a, T>;
}

impl<'a, T> Needs<'a, T> for Needed<'a, T> {
    fn and_also<U>(self, other: Needed<'a, U>) -> Needed<'a, (T, U)> {
        Ok((self?, other?))
    }

    fn after<U>(self, earlier: &'a Turn<U>) -> Needed<'a, T> {
        let value = self?;
        earlier.done().map(|()| value)
    }
}

/// The outputs of subroutines of the same type, if all have run.
pub(crate) fn outputs<'a, T, const N: usize>(turns: [&'a Turn<T>; N]) -> Needed<'a, Vec<&'a T>> {
    turns.into_iter().map(|turn| turn.gave(Some)).collect()
}

/// A subroutine that has had its turn.
pub(crate) struct Turn<T> {
    /// `None` if it did not run.
    pub output: Option<T>,
    is_blocked: bool,
    /// The condition of whatever needs it in vain.
    unmet: Blocked,
}

impl<T> Turn<T> {
    /// Met if its condition is True. One that is switched off holds up nothing.
    pub fn done(&self) -> Needed<'_, ()> {
        if self.is_blocked { Err(&self.unmet) } else { Ok(()) }
    }

    /// Met if it ran, and `part` finds something in its output.
    pub fn gave<'a, U>(&'a self, part: impl FnOnce(&'a T) -> Option<U>) -> Needed<'a, U> {
        self.output.as_ref().and_then(part).ok_or(&self.unmet)
    }
}

pub(crate) struct Chain {
    controller: &'static str,
    is_enabled: Box<dyn Fn(&str) -> bool + Send + Sync>,
    outcomes: Vec<(&'static str, Outcome)>,
}

impl Chain {
    /// Subroutines go by the types of their conditions. `controller` is the label of the metrics.
    pub fn new(
        controller: &'static str,
        is_enabled: impl Fn(&str) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { controller, is_enabled: Box::new(is_enabled), outcomes: Vec::new() }
    }

    /// Runs a subroutine, unless it is switched off or lacks what it needs.
    pub fn run<T>(
        &mut self,
        name: impl Into<&'static str>,
        subroutine: Needed<'_, impl Future<Output: Into<Finished<T>>>>,
    ) -> impl Future<Output = Turn<T>> {
        // On the heap at once: each async function that it is passed through would hold a copy.
        self.run_boxed(name.into(), subroutine.map(Box::pin))
    }

    async fn run_boxed<T>(
        &mut self,
        name: &'static str,
        subroutine: Needed<'_, impl Future<Output: Into<Finished<T>>>>,
    ) -> Turn<T> {
        let unmet = unmet(name);
        if !(self.is_enabled)(name) {
            return Turn { output: None, is_blocked: false, unmet };
        }
        let (output, outcome) = match subroutine {
            Ok(subroutine) => {
                let finished = self.measured(name, Action::Process, subroutine).await;
                (Some(finished.output), finished.outcome)
            }
            Err(lacking) => (None, Err(lacking.clone())),
        };
        let is_blocked = outcome.is_err();
        self.outcomes.push((name, outcome));
        Turn { output, is_blocked, unmet }
    }

    /// For a subroutine whose output is used also while it is switched off. It then runs without a
    /// condition.
    pub async fn run_always<T>(
        &mut self,
        name: impl Into<&'static str>,
        subroutine: impl Future<Output = Finished<T>>,
    ) -> Turn<T> {
        let name = name.into();
        if (self.is_enabled)(name) {
            return self.run(name, Ok(subroutine)).await;
        }
        Turn { output: Some(subroutine.await.output), is_blocked: false, unmet: unmet(name) }
    }

    /// Runs a subroutine's part of a deletion, unless it is switched off.
    pub fn finalize(
        &self,
        name: impl Into<&'static str>,
        teardown: impl Future<Output = Result<(), Blocked>>,
    ) -> impl Future<Output = Result<(), (&'static str, Blocked)>> {
        let (name, teardown) = (name.into(), Box::pin(teardown));
        async move {
            if !(self.is_enabled)(name) {
                return Ok(());
            }
            let teardown = async { teardown.await.map(|()| Done::default()) };
            match self.measured(name, Action::Finalize, teardown).await.outcome {
                Ok(_) => Ok(()),
                Err(blocked) => Err((name, blocked)),
            }
        }
    }

    /// In the order of the chain.
    pub fn into_outcomes(self) -> Vec<(&'static str, Outcome)> {
        self.outcomes
    }

    /// Whether every subroutine after that one is done.
    pub fn is_done_after(&self, name: impl Into<&'static str>) -> bool {
        let name = name.into();
        let mut later = self.outcomes.iter().rev().take_while(|(other, _)| *other != name);
        later.all(|(_, outcome)| outcome.is_ok())
    }

    async fn measured<T>(
        &self,
        name: &'static str,
        action: Action,
        work: impl Future<Output: Into<Finished<T>>>,
    ) -> Finished<T> {
        let started = Instant::now();
        let work = work.instrument(tracing::info_span!("subroutine", name));
        let finished: Finished<T> = work.await.into();
        let reason = finished.outcome.as_ref().map_or_else(|it| it.reason, |_| Reason::Complete);
        metrics::count_subroutine(self.controller, name, action, reason, started.elapsed());
        finished
    }
}

fn unmet(name: &str) -> Blocked {
    Blocked::waiting(format!("needs {name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn giving(number: Option<u8>, outcome: Outcome) -> Finished<Option<u8>> {
        Finished { output: number, outcome }
    }

    async fn echo(number: u8) -> Outcome {
        Ok(Done(number.to_string()))
    }

    fn messages(chain: &Chain) -> Vec<String> {
        let message = |(name, outcome): &(_, Outcome)| match outcome {
            Ok(Done(note)) => format!("{name} True {note}"),
            Err(blocked) => format!("{name} False {}", blocked.message),
        };
        chain.outcomes.iter().map(message).collect()
    }

    #[tokio::test]
    async fn a_subroutine_without_its_input_does_not_run_and_names_what_it_needs() {
        let mut chain = Chain::new("test", |_| true);
        let first = chain.run("A", Ok(giving(None, Err(Blocked::invalid("bad"))))).await;
        let second = chain.run("B", first.gave(|it| *it).map(echo)).await;
        assert_eq!(messages(&chain), ["A False bad", "B False needs A"]);
        assert!(second.output.is_none() && second.done().is_err());
    }

    #[tokio::test]
    async fn a_blocked_subroutine_can_still_give_its_output() {
        let mut chain = Chain::new("test", |_| true);
        let first = chain.run("A", Ok(giving(Some(7), Err(Blocked::waiting("later"))))).await;
        chain.run("B", first.gave(|it| *it).map(echo)).await;
        assert_eq!(messages(&chain), ["A False later", "B True 7"]);
        assert!(chain.is_done_after("A") && first.done().is_err());
    }

    #[tokio::test]
    async fn a_subroutine_that_is_switched_off_has_no_condition_and_holds_up_nothing() {
        let mut chain = Chain::new("test", |name| name != "A");
        let first = chain.run("A", Ok(giving(None, Err(Blocked::invalid("bad"))))).await;
        chain.run("B", first.done().map(|()| echo(1))).await;
        assert_eq!(messages(&chain), ["B True 1"]);
        assert!(chain.finalize("A", async { Err(Blocked::invalid("bad")) }).await.is_ok());
    }
}
