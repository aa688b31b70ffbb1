//! `PlanSubroutine` and `ApplySubroutine`. One run makes a plan, and applies that very plan if allowed.

use std::time::Instant;

use platform_mesh_api::PlanStatus;

use super::env::ModuleEnv;
use super::runs::{self, ActiveRun, counts};
use super::state;
use super::stored_record::StoredRecord;
use crate::base::some_of;
use crate::model::module::{DesiredModule, ModuleRecord, NextRun, RunInput, RunResult};
use crate::runtime::{Blocked, Category, Done, Finished, Outcome};

/// The result of planning the current input, besides the Plan condition.
#[derive(Default)]
pub(super) struct PlannedModule {
    /// Why a plan that is allowed is not applied yet.
    unapplied: Option<Blocked>,
    pub waiting: Option<PlanStatus>,
    pub state_to_adopt: Option<String>,
    /// Whether the Module stays blocked until someone acts, because no automatic run could help.
    pub is_stalled: bool,
    /// Whether a run is due, and waits for its turn.
    pub is_queued: bool,
}

pub(super) async fn run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    input: &Result<RunInput, Blocked>,
    mut active: Option<ActiveRun>,
    stored: &mut StoredRecord,
) -> Result<Finished<PlannedModule>, Blocked> {
    let input = input.as_ref()?;
    let next = stored.get().next_run(desired, input);
    let mut is_queued = false;
    if active.is_none() && !desired.is_suspended {
        if next.is_due(env.now) {
            active = runs::start(env, desired, input, stored).await?;
            is_queued = active.is_none();
        } else if let NextRun::At(time) = next {
            let pause = time.duration_since(env.now).unsigned_abs();
            env.applier.reader.signal().wake_at(Instant::now() + pause);
        }
    }

    // A run that only repeats the previous run changes no condition until it has news.
    let is_repeat = stored.get().active.as_ref().is_none_or(|run| run.input == input.digest)
        && matches!(next, NextRun::At(_) | NextRun::Never);
    let held = |cause| Finished { output: PlannedModule::default(), outcome: Err(cause) };
    let mut finished = match active {
        Some(ActiveRun { obstacle: Some(why), .. }) => held(Blocked::waiting(why)),
        Some(ActiveRun { job, applying: Some(plan), .. }) => {
            applying(Blocked::waiting(format!("Job {job} applies {plan}")))
        }
        _ if is_repeat => latest_result(env, desired, stored.get()),
        Some(ActiveRun { job, .. }) => held(Blocked::waiting(format!("Job {job} makes a plan"))),
        None if is_queued => held(Blocked::waiting(format!(
            "the run is queued, since at most {} Modules run at once",
            env.context.settings.modules.max_runs
        ))),
        None => held(Blocked::suspended("a run is due, and spec.suspend holds it back")),
    };
    finished.output.is_queued = is_queued;
    Ok(finished)
}

pub(super) async fn apply(plan: &PlannedModule, gate: Result<(), Blocked>) -> Outcome {
    gate?;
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
        Some((RunResult::UpToDate, _)) => Ok(Done(failed_checks(record))),
        Some((RunResult::Planned(plan), _)) => {
            (output.waiting, output.is_stalled) = (Some(plan.clone()), record.does_not_converge());
            Err(Blocked::new(Category::AwaitingApproval, approval_message(plan, desired, record)))
        }
        Some((RunResult::Failed(why) | RunResult::Killed(why), applied)) => {
            let failure = Blocked::new(Category::RunFailed, why);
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

fn approval_message(plan: &PlanStatus, desired: &DesiredModule, record: &ModuleRecord) -> String {
    let mut message = format!("{} waits for approval: {}", plan.id, counts(plan));
    let impacts = some_of(plan.impacts.iter().map(|impact| &impact.message), "; ");
    let checks = failed_checks(record);
    let causes = [
        record
            .does_not_converge()
            .then_some("the module does not converge, since each apply has left changes"),
        record.hold.map(|reason| reason.cause()),
        desired.destroys.then_some("the Module is being deleted"),
        Some(impacts.as_str()),
        Some(checks.as_str()),
    ];
    for cause in causes.into_iter().flatten().filter(|text| !text.is_empty()) {
        message += &format!("; {cause}");
    }
    message
}

/// OpenTofu only warns of a failed check, so the Module stays Ready.
fn failed_checks(record: &ModuleRecord) -> String {
    some_of(record.failed_checks.iter().map(|check| format!("{check} has failed")), "; ")
}
