use async_trait::async_trait;
use platform_mesh_api::ConditionType;

use super::Pass;
use crate::apply::Halt;
use crate::settings::Switches;

/// One step of the chain.
#[async_trait]
pub(super) trait Subroutine: Sync {
    /// The condition that reports it.
    fn condition(&self) -> ConditionType;

    /// What must hold in this pass for it to run.
    fn needs(&self) -> &'static [Need];

    fn is_enabled(&self, switches: Switches) -> bool {
        switches.deployment
    }

    /// Makes its part of the cluster what is wanted. It must be idempotent and must not sleep:
    /// whatever it reads through the pass starts another pass when it changes.
    async fn run(&self, pass: &mut Pass<'_>) -> Outcome;

    /// Runs in place of `run` while a condition that it needs is False, for what must not wait.
    async fn maintain(&self, _pass: &mut Pass<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// Removes its part, for `deletionPolicy: Delete`.
    async fn tear_down(&self, _pass: &mut Pass<'_>) -> Outcome {
        Ok(Done::default())
    }
}

#[derive(Clone, Copy)]
pub(super) enum Need {
    /// That subroutine is done, or switched off.
    Condition(ConditionType),
    /// A revision is in force, even if a plan waits or the input is invalid.
    Revision,
}

pub(super) type Outcome = Result<Done, Halt>;

/// With the message of the True condition.
#[derive(Default)]
pub(super) struct Done(pub String);
