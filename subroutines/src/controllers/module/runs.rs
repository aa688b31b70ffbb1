//! Starting a run, and recording its report. No pass waits for a run.
//!
//! The request is written first, then the record, then the Job. A runner begins by adding its report to the
//! request's Secret, which only one runner can do. So whenever the operator crashes, and however many Pods
//! come, a run happens once at most.

use kube::api::ListParams;
use platform_mesh_api::{APPROVED_BY_ANNOTATION, PlanStatus};

use super::env::ModuleEnv;
use super::obstacle;
use super::queue::RunActivity;
use super::state::lock_released;
use super::stored_record::StoredRecord;
use crate::base::some_of;
use crate::model::content::Approver;
use crate::model::module::{
    ApprovalReason, DesiredModule, JobEnd, JobProgress, REPORT_KEY, RunInput, RunReport, RunResult,
    job, json_in, runner_pods,
};
use crate::object::{Kind, Live};
use crate::runtime::cluster::Scope;
use crate::runtime::{Blocked, Event, EventReason, metrics};

pub(super) const RESULTS: [&str; 6] =
    ["applied", "up_to_date", "planned", "failed", "refused", "killed"];

pub(super) struct ActiveRun {
    pub job: String,
    /// The id of the plan that the run applies.
    pub applying: Option<String>,
    /// What keeps the run's Pod from starting, or from finishing.
    pub obstacle: Option<String>,
}

/// `None` while the run waits for its turn.
pub(super) async fn start(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    input: &RunInput,
    stored: &mut StoredRecord,
) -> Result<Option<ActiveRun>, Blocked> {
    let account = env.objects.named(Kind::SERVICE_ACCOUNT, &desired.service_account);
    if env.summary(&account, |_| ()).await?.is_none() {
        return Err(Blocked::waiting(format!("{account} does not exist")));
    }
    if !env.take_turn() {
        return Ok(None);
    }
    let started = write_run(env, desired, input, stored).await;
    env.place.set_activity(Some(if started.is_ok() {
        RunActivity::Running
    } else {
        RunActivity::Idle
    }));
    started.map(Some)
}

async fn write_run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    input: &RunInput,
    stored: &mut StoredRecord,
) -> Result<ActiveRun, Blocked> {
    let approver = |plan: &str| {
        let signature = env.live.annotation(APPROVED_BY_ANNOTATION)?;
        Approver::named_in(
            signature,
            &env.live.uid,
            plan,
            env.context.settings.are_approvers_verified,
        )
    };
    let mut record = stored.get().clone();
    let (job, request) = record.start(desired, input, approver, env.now);
    let target = env.objects.named(Kind::SECRET, &job);
    // A crash can have left the request's Secret behind.
    let present = env.summary(&target, |_| ()).await?.map(|secret| secret.metadata);
    let secret = request.secret(&desired.key, target);
    env.applier.put_secret(env.cluster, &secret, present.as_deref()).await?;
    stored.replace(env, record).await?;
    create_job(env, desired, &job).await?;
    // The next pass begins to watch the Job.
    env.applier.reader.signal().trigger_debounced();
    Ok(ActiveRun { job, applying: None, obstacle: None })
}

async fn create_job(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    name: &str,
) -> Result<(), Blocked> {
    let job = job(desired, name, &env.context.settings.modules);
    env.applier.create(env.cluster, &job, job.target(), job.digest()).await?;
    tracing::info!(job = name, "started a run");
    Ok(())
}

/// Puts a run that has ended on record. `wanted` is what a run may still begin with.
pub(super) async fn follow(
    env: &ModuleEnv<'_>,
    wanted: Option<(&DesiredModule, &RunInput)>,
    stored: &mut StoredRecord,
) -> Result<Option<ActiveRun>, Blocked> {
    let active = look_at_the_run(env, wanted, stored).await?;
    env.place.set_activity(Some(match &active {
        None => RunActivity::Idle,
        Some(ActiveRun { obstacle: None, .. }) => RunActivity::Running,
        Some(_) => RunActivity::Stuck,
    }));
    Ok(active)
}

async fn look_at_the_run(
    env: &ModuleEnv<'_>,
    wanted: Option<(&DesiredModule, &RunInput)>,
    stored: &mut StoredRecord,
) -> Result<Option<ActiveRun>, Blocked> {
    let Some(run) = stored.get().active.clone() else {
        return tidy(env, stored).await.map(|()| None);
    };
    let [target, job_target] =
        [Kind::SECRET, Kind::JOB].map(|kind| env.objects.named(kind, &run.job));
    let read = |secret: &Live| json_in::<RunReport>(secret, REPORT_KEY);
    let secret = env.summary(&target, read).await?;
    let report = secret.as_ref().map_or(Ok(None), |secret| Result::clone(&secret.content));
    let report = report.map_err(Blocked::error)?;
    if let Some(report) = report.as_ref().filter(|report| report.result.is_some()) {
        return finish(env, stored, report, None).await.map(|()| None);
    }

    let reader = &env.applier.reader;
    let job = env.summary(&job_target, JobEnd::of).await?;
    let end = job.as_ref().map(|job| job.content.clone());
    let pods = Scope::labelled(Kind::POD, Some(target.key.namespace()), runner_pods());
    let pods = JobProgress::pods_of(&run.job, &reader.list(env.cluster, pods, None).await?);
    let applying = report.as_ref().and_then(|report| Some(report.applied.as_ref()?.id.clone()));
    let active = |obstacle| Ok(Some(ActiveRun { job: run.job.clone(), applying, obstacle }));

    if let (Some(secret), None) = (&secret, &report) {
        let still_wanted = wanted.filter(|(desired, input)| {
            !desired.is_suspended && input.digest == run.input && run.has_approvals_of(desired)
        });
        match still_wanted {
            // A Pod that cannot start must not hold up the edit that corrects it.
            None => {
                let report = RunReport::ending_with(RunResult::Superseded);
                let superseded = report.secret(&env.live.key, target);
                env.applier.put_secret(env.cluster, &superseded, Some(&secret.metadata)).await?;
                if let Some(job) = job {
                    env.applier.delete_quietly(env.cluster, Kind::JOB, &job.metadata).await?;
                }
                return finish(env, stored, &report, None).await.map(|()| None);
            }
            Some((desired, _)) if job.is_none() => {
                return create_job(env, desired, &run.job).await.and(active(None));
            }
            Some(_) => {}
        }
    }
    match JobProgress::of(end.as_deref(), &pods) {
        JobProgress::Pending => {
            let obstacle = obstacle::find(env, &run, pods.first()).await;
            return active(
                obstacle.map(|why| format!("the Pod of Job {} does not start: {why}", run.job)),
            );
        }
        JobProgress::Running => return active(None),
        JobProgress::Stopping(why) => {
            return active(Some(format!("Job {} cannot finish: {why}", run.job)));
        }
        JobProgress::Ended(_) => {}
    }

    // The run's lock is about to be released, so the Pods are listed from the server: a watch may lag.
    let selector = ListParams::default().labels(&runner_pods());
    let pods =
        env.cluster.list_uncached(Kind::POD, Some(target.key.namespace()), &selector).await?;
    let JobProgress::Ended(cause) =
        JobProgress::of(end.as_deref(), &JobProgress::pods_of(&run.job, &pods.unwrap_or_default()))
    else {
        return active(None);
    };
    let (report, result) = match env.cluster.fetch(&target).await?.map(|secret| read(&secret)) {
        Some(Ok(None)) => (None, RunResult::Failed(format!("the run could not begin: {cause}"))),
        found => {
            let report = found.and_then(|read| read.ok()?);
            (report, RunResult::Killed(format!("the run was killed: {cause}")))
        }
    };
    finish(env, stored, &report.unwrap_or_default(), Some(result)).await.map(|()| None)
}

/// `otherwise` is the result of a run that has reported none.
async fn finish(
    env: &ModuleEnv<'_>,
    stored: &mut StoredRecord,
    report: &RunReport,
    otherwise: Option<RunResult>,
) -> Result<(), Blocked> {
    let Some(result) = report.result.clone().or(otherwise) else { return Ok(()) };
    stored.change(env, |record| record.finish(report, result.clone(), env.now)).await?;
    if let Some(job) = &report.unlocked {
        env.tell(lock_released(job)).await;
    }
    match report.hold {
        Some(reason @ ApprovalReason::Restored) => {
            env.tell(Event::new(EventReason::StateRestored, reason.cause())).await
        }
        Some(reason @ ApprovalReason::Adopted) => {
            env.tell(Event::new(EventReason::StateAdopted, reason.cause())).await
        }
        _ => {}
    }
    let [applied, up_to_date, planned, failed, refused, killed] = RESULTS;
    let label = match (&result, &report.applied) {
        (RunResult::UpToDate | RunResult::Planned(_), Some(plan)) => {
            let message = format!("applied {}: {}", plan.id, counts(plan));
            env.tell(Event::new(EventReason::ModuleApplied, message)).await;
            applied
        }
        (RunResult::UpToDate, _) => up_to_date,
        (RunResult::Planned(_), _) => planned,
        (RunResult::Failed(_), _) => failed,
        (RunResult::Killed(_), _) => killed,
        (RunResult::Superseded, _) => return tidy(env, stored).await,
        _ => refused,
    };
    metrics::count_module_runs(label, 1);
    tidy(env, stored).await
}

/// Deletes the latest run's Secret, and the snapshots past the limit.
async fn tidy(env: &ModuleEnv<'_>, stored: &mut StoredRecord) -> Result<(), Blocked> {
    let surplus = stored.get().surplus_snapshots();
    for name in stored.get().last_job.iter().chain(&surplus) {
        env.delete_secret(name).await?;
    }
    if !surplus.is_empty() {
        stored.change(env, |record| record.forget_snapshots(&surplus)).await?;
    }
    Ok(())
}

/// The plan's counts, in OpenTofu's words.
pub(super) fn counts(plan: &PlanStatus) -> String {
    let PlanStatus { add, change, remove, outputs, .. } = plan;
    let counts = format!("{add} to add, {change} to change, {remove} to destroy");
    match add + change + remove == 0 && !outputs.is_empty() {
        true => format!("{counts}; only outputs change: {}", some_of(outputs.iter(), ", ")),
        false => counts,
    }
}
