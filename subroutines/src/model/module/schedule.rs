//! When a Module's next run is due. Nothing else starts a run.

use jiff::{SignedDuration, Timestamp};

use super::{DesiredModule, ModuleRecord, RunInput, RunResult};

const FIRST_BACKOFF: SignedDuration = SignedDuration::from_secs(5);
const LONGEST_BACKOFF: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum NextRun {
    /// The latest run says nothing about the present input and state.
    ForAChange,
    /// The plan that waits may be applied.
    ToApply,
    /// The same run is repeated, to detect drift or after a failure.
    At(Timestamp),
    Never,
}

impl NextRun {
    pub fn is_due(self, now: Timestamp) -> bool {
        match self {
            Self::ForAChange | Self::ToApply => true,
            Self::At(time) => time <= now,
            Self::Never => false,
        }
    }
}

impl ModuleRecord {
    /// Considers only runs that have ended.
    pub(crate) fn next_run(&self, desired: &DesiredModule, input: &RunInput) -> NextRun {
        let Some(last) = self.last().filter(|last| last.run.input == input.digest) else {
            return NextRun::ForAChange;
        };
        let after = |pause| last.finished.checked_add(pause).map_or(NextRun::Never, NextRun::At);
        let drift = desired.drift_interval.and_then(|d| SignedDuration::try_from(d).ok());
        match &last.result {
            RunResult::Refused(_) => NextRun::Never,
            RunResult::WrongState(_) if self.unsaved.is_some() => NextRun::Never,
            // Back off even if the state has changed, since a killed run can change the state itself.
            _ if self.failures_in_a_row > 0 => {
                let factor = 1 << (self.failures_in_a_row - 1).min(16);
                after(LONGEST_BACKOFF.min(FIRST_BACKOFF * factor))
            }
            _ if self.is_outdated => NextRun::ForAChange,
            RunResult::Planned(plan)
                if desired.approved.contains(&plan.id)
                    || (plan.remove == 0 && self.is_automatic(desired)) =>
            {
                NextRun::ToApply
            }
            _ => drift.map_or(NextRun::Never, after),
        }
    }
}
