//! `PlanSubroutine` and `ApplySubroutine`. One run does both: it plans, and applies that very plan if
//! it may.

use std::time::Instant;

use platform_mesh_api::{PlanStatus, Reason};

use super::env::{ModuleEnv, StoredRecord};
use super::runs::{self, ActiveRun};
use super::state;
use crate::base::text::some_of;
use crate::model::module::{DesiredModule, ModuleRecord, NextRun, RunInput, RunResult};
use crate::runtime::Blocked;
use crate::runtime::chain::{Done, Finished, Outcome};

/// What the present input has come to, besides the plan's condition.
#[derive(Default)]
pub(super) struct PlannedModule {
    /// Why the plan is not applied yet, though it may be.
    unapplied: Option<Blocked>,
    pub waiting: Option<PlanStatus>,
    pub state_to_adopt: Option<String>,
    /// Whether no run will come of itself that could end this.
    pub is_stalled: bool,
}

pub(super) async fn run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    input: &RunInput,
    mut active: Option<ActiveRun>,
    stored: &mut StoredRecord,
) -> Finished<PlannedModule> {
    let blocked = |blocked| Finished { output: PlannedModule::default(), outcome: Err(blocked) };
    let next = stored.get().next_run(desired, input);
    if active.is_none() && !desired.is_suspended {
        if next.is_due(env.now) {
            match runs::start(env, desired, input, stored).await {
                Ok(started) => active = Some(started),
                Err(cause) => return blocked(cause),
            }
        } else if let NextRun::At(time) = next {
            let pause = time.duration_since(env.now).unsigned_abs();
            env.applier.reader.signal().wake_at(Instant::now() + pause);
        }
    }

    // A run that only repeats the one before changes no condition until it has news.
    let is_repeat = stored.get().active.as_ref().is_none_or(|run| run.input == input.digest)
        && matches!(next, NextRun::At(_) | NextRun::Never);
    match active {
        Some(ActiveRun { job, applying: Some(plan), .. }) => {
            applying(Blocked::waiting(format!("Job {job} applies {plan}")))
        }
        Some(ActiveRun { job, obstacle: Some(why), .. }) => {
            blocked(Blocked::waiting(format!("the Pod of Job {job} does not start: {why}")))
        }
        Some(ActiveRun { job, .. }) if !is_repeat => {
            blocked(Blocked::waiting(format!("Job {job} makes a plan")))
        }
        None if !is_repeat => {
            blocked(Blocked::new(Reason::Suspended, "a run is due, and spec.suspend holds it back"))
        }
        _ => latest_result(env, desired, stored.get()),
    }
}

pub(super) async fn apply(plan: &PlannedModule) -> Outcome {
    plan.unapplied.clone().map_or(Ok(Done::default()), Err)
}

fn applying(cause: Blocked) -> Finished<PlannedModule> {
    let output = PlannedModule { unapplied: Some(cause), ..PlannedModule::default() };
    Finished { output, outcome: Ok(Done::default()) }
}

fn latest_result(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    record: &ModuleRecord,
) -> Finished<PlannedModule> {
    let mut output = PlannedModule::default();
    let outcome = match record.last().map(|last| (&last.result, &last.applied)) {
        None | Some((RunResult::Superseded, _)) => Err(Blocked::waiting("no run has ended yet")),
        Some((RunResult::UpToDate, _)) => Ok(Done::default()),
        Some((RunResult::Planned(plan), _)) => {
            (output.waiting, output.is_stalled) = (Some(plan.clone()), record.does_not_converge());
            Err(Blocked::new(Reason::AwaitingApproval, why_it_waits(plan, desired, record)))
        }
        Some((RunResult::Failed(why) | RunResult::Killed(why), applied)) => {
            let failure = Blocked::new(Reason::Error, why);
            if applied.is_some() {
                return applying(failure);
            }
            Err(failure)
        }
        Some((RunResult::Refused(why), _)) => Err(Blocked::invalid(why)),
        Some((RunResult::Locked(why), _)) => Err(Blocked::waiting(why)),
        Some((RunResult::WrongState(mismatch), _)) => {
            (output.state_to_adopt, output.is_stalled) = (mismatch.id.clone(), true);
            Err(state::refusal(env, mismatch))
        }
    };
    Finished { output, outcome }
}

fn why_it_waits(plan: &PlanStatus, desired: &DesiredModule, record: &ModuleRecord) -> String {
    let mut message = format!("{} waits for approval: {}", plan.id, counts(plan));
    let impacts = some_of(plan.impacts.iter().map(|it| &it.message), "; ");
    let causes = [
        record
            .does_not_converge()
            .then_some("the module does not converge, since each apply has left changes"),
        record.hold.map(|it| it.cause()),
        desired.destroys.then_some("the Module is being deleted"),
        Some(impacts.as_str()).filter(|it| !it.is_empty()),
    ];
    for cause in causes.into_iter().flatten() {
        message += &format!("; {cause}");
    }
    message
}

/// In OpenTofu's words.
pub(super) fn counts(plan: &PlanStatus) -> String {
    format!("{} to add, {} to change, {} to destroy", plan.add, plan.change, plan.remove)
}
