//! Runs the subroutines of one pass, measures them, and keeps their outcomes for the conditions.
//!
//! A subroutine is an async function. A subroutine takes the results of earlier subroutines as
//! arguments, and gives up with `?` if one of them is an error. A subroutine must be idempotent and
//! must not sleep: whatever it reads starts another pass when that changes.

use std::time::Instant;

use platform_mesh_api::Reason;
use tracing::Instrument;

use super::conclusion::{Conclusion, Done, Outcome};
use super::metrics::{self, Action};
use super::{Blocked, Category};

/// A subroutine's output, which later subroutines get even if the `outcome` is an error.
pub(crate) struct Finished<T> {
    pub output: T,
    pub outcome: Outcome,
}

impl<T> Finished<T> {
    pub fn done(output: T) -> Self {
        Self { output, outcome: Ok(Done::default()) }
    }
}

/// `C` names the subroutines, by the types of their conditions.
pub(crate) struct Chain<C> {
    controller: &'static str,
    is_enabled: Box<dyn Fn(C) -> bool + Send + Sync>,
    outcomes: Vec<(C, Outcome)>,
}

impl<C: Copy + PartialEq + Into<&'static str>> Chain<C> {
    /// `controller` is the label of the metrics.
    pub fn new(
        controller: &'static str,
        is_enabled: impl Fn(C) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { controller, is_enabled: Box::new(is_enabled), outcomes: Vec::new() }
    }

    pub fn is_enabled(&self, subroutine: C) -> bool {
        (self.is_enabled)(subroutine)
    }

    /// Runs a subroutine that has an output, unless the subroutine is switched off. Without an output,
    /// the error is the condition for the subroutines that need the output.
    pub fn run<T>(
        &mut self,
        subroutine: C,
        work: impl Future<Output = Result<Finished<T>, Blocked>>,
    ) -> impl Future<Output = Result<T, Blocked>> {
        // Box the future at once: each async function that the future is passed through would hold a copy.
        let work = Box::pin(work);
        async move {
            let mut output = None;
            let work = async {
                let finished = work.await?;
                output = Some(finished.output);
                finished.outcome
            };
            self.check(subroutine, work).await;
            output.ok_or_else(|| match self.outcome(subroutine) {
                Some(Err(blocked))
                    if matches!(blocked.category, Category::Unmet | Category::Refused) =>
                {
                    blocked.clone()
                }
                _ => Blocked::needs(subroutine.into()),
            })
        }
    }

    /// Runs a subroutine that always has an output. While the subroutine is switched off, it runs
    /// without a condition.
    pub async fn run_always<T>(
        &mut self,
        subroutine: C,
        work: impl Future<Output = Finished<T>>,
    ) -> T {
        let (work, started) = (Box::pin(work), Instant::now());
        let Finished { output, outcome } = work.instrument(span(subroutine.into())).await;
        if self.is_enabled(subroutine) {
            self.count(subroutine, Action::Process, &outcome, started);
            self.outcomes.push((subroutine, outcome));
        }
        output
    }

    /// Runs a subroutine that has only a condition, unless the subroutine is switched off.
    pub fn check(
        &mut self,
        subroutine: C,
        work: impl Future<Output = Outcome>,
    ) -> impl Future<Output = ()> {
        let work = Box::pin(work);
        async move {
            if self.is_enabled(subroutine) {
                let outcome = self.measured(subroutine, Action::Process, work).await;
                self.outcomes.push((subroutine, outcome));
            }
        }
    }

    /// Runs a subroutine's part of a deletion, unless the subroutine is switched off.
    pub fn finalize(
        &self,
        subroutine: C,
        work: impl Future<Output = Result<(), Blocked>>,
    ) -> impl Future<Output = Result<(), (&'static str, Blocked)>> {
        let work = Box::pin(async { work.await.map(|()| Done::default()) });
        async move {
            if !self.is_enabled(subroutine) {
                return Ok(());
            }
            let outcome = self.measured(subroutine, Action::Finalize, work).await;
            outcome.map(drop).map_err(|blocked| (subroutine.into(), blocked))
        }
    }

    /// `Ok` unless one of these earlier subroutines has a False condition.
    pub fn require(&self, subroutines: &[C]) -> Result<(), Blocked> {
        let is_blocked = |subroutine: &&C| self.outcome(**subroutine).is_some_and(Result::is_err);
        subroutines
            .iter()
            .find(is_blocked)
            .map_or(Ok(()), |first| Err(Blocked::needs((*first).into())))
    }

    /// Whether every subroutine after `subroutine` is done.
    pub fn is_done_after(&self, subroutine: C) -> bool {
        let mut later = self.outcomes.iter().rev().take_while(|(other, _)| *other != subroutine);
        later.all(|(_, outcome)| outcome.is_ok())
    }

    /// The first subroutine that is not done, and why.
    pub fn first_blocked(&self) -> Option<(C, &Blocked)> {
        self.outcomes.iter().find_map(|(name, outcome)| Some((*name, outcome.as_ref().err()?)))
    }

    pub fn conclude(self) -> Conclusion {
        Conclusion::of(
            self.outcomes.into_iter().map(|(name, outcome)| (Into::<&str>::into(name), outcome)),
        )
    }

    fn outcome(&self, subroutine: C) -> Option<&Outcome> {
        self.outcomes.iter().find(|(name, _)| *name == subroutine).map(|(_, outcome)| outcome)
    }

    async fn measured(
        &self,
        subroutine: C,
        action: Action,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let started = Instant::now();
        let outcome = work.instrument(span(subroutine.into())).await;
        self.count(subroutine, action, &outcome, started);
        outcome
    }

    fn count(&self, subroutine: C, action: Action, outcome: &Outcome, started: Instant) {
        let category = outcome.as_ref().err().map(|blocked| blocked.category);
        if category != Some(Category::Unmet) {
            let reason = category.map_or(Reason::Complete, Category::reason);
            metrics::count_subroutine(
                self.controller,
                subroutine.into(),
                action,
                reason,
                started.elapsed(),
            );
        }
    }
}

fn span(name: &'static str) -> tracing::Span {
    tracing::info_span!("subroutine", name)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn blocked_with(output: u8) -> Result<Finished<u8>, Blocked> {
        Ok(Finished { output, outcome: Err(Blocked::waiting("later")) })
    }

    async fn echo(number: &Result<u8, Blocked>) -> Result<Finished<u8>, Blocked> {
        let number = *number.as_ref()?;
        Ok(Finished { output: number, outcome: Ok(Done(number.to_string())) })
    }

    fn messages(chain: &Chain<&'static str>) -> Vec<String> {
        let message = |(name, outcome): &(_, Outcome)| match outcome {
            Ok(Done(note)) => format!("{name} True {note}"),
            Err(blocked) => format!("{name} False {}", blocked.message),
        };
        chain.outcomes.iter().map(message).collect()
    }

    #[tokio::test]
    async fn subroutines_without_their_input_name_the_subroutine_that_gave_none() {
        let mut chain = Chain::new("test", |_| true);
        let first = chain.run("A", echo(&Err(Blocked::invalid("bad")))).await;
        let second = chain.run("B", echo(&first)).await;
        assert!(chain.run("C", echo(&second)).await.is_err());
        assert_eq!(messages(&chain), ["A False bad", "B False needs A", "C False needs A"]);
    }

    #[tokio::test]
    async fn a_blocked_subroutine_can_still_give_its_output() {
        let mut chain = Chain::new("test", |_| true);
        let first = chain.run("A", blocked_with(7)).await;
        assert_eq!(chain.run("B", echo(&first)).await, Ok(7));
        assert_eq!(messages(&chain), ["A False later", "B True 7"]);
        assert!(chain.is_done_after("A"));
        assert_eq!(chain.require(&["B", "A"]), Err(Blocked::needs("A")));
    }

    #[tokio::test]
    async fn a_subroutine_that_is_switched_off_has_no_condition_and_blocks_nothing() {
        let mut chain = Chain::new("test", |name| name != "A");
        assert!(chain.run("A", blocked_with(7)).await.is_err());
        assert!(messages(&chain).is_empty() && chain.require(&["A"]).is_ok());
        assert!(chain.finalize("A", async { Err(Blocked::invalid("bad")) }).await.is_ok());
    }
}
