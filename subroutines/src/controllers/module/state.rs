//! `StateSubroutine`: makes sure that the state matches the record, and that the state's lock is free.
//!
//! The operator can see only the default backend. Each run checks again, whatever the backend.

use serde_json::json;

use super::env::ModuleEnv;
use super::stored_record::StoredRecord;
use crate::model::module::{
    DesiredModule, LOCK_INFO, LockInfo, ModuleRecord, RunInput, RunResult, STATE_KEY, StateHeader,
    StateMismatch, check_state, data_of, is_ahead,
};
use crate::object::{ControllerRequest, Kind, Live, test_operation};
use crate::runtime::{Blocked, Category, Done, Event, EventReason, Finished};

/// Returns the mismatch, if the state does not match the record.
pub(super) async fn run(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    input: Option<&RunInput>,
    stored: &mut StoredRecord,
) -> Finished<Option<StateMismatch>> {
    let mut output = None;
    let checked = async {
        if stored.get().active.is_some() || stored.get().has_own_backend {
            return Ok(());
        }
        // An unsaved state may be mended by a move to another backend, which only a run can see.
        if stored.get().unsaved.is_none()
            && let Err(mismatch) = compare(env, desired, stored).await?
        {
            let is_adopted = mismatch.id.is_some() && mismatch.id == desired.adopt;
            if !is_adopted && !stored.get().must_restore(desired) {
                return Err(refusal(env, output.insert(mismatch)));
            }
        }
        let record = stored.get();
        let was_killed =
            record.last().is_some_and(|run| matches!(run.result, RunResult::Killed(_)));
        if was_killed || input.is_some_and(|input| record.next_run(desired, input).is_due(env.now))
        {
            free_the_lock(env, desired, record).await?;
        }
        Ok(())
    };
    let outcome = checked.await.map(|()| Done::default());
    Finished { output, outcome }
}

pub(super) fn refusal(env: &ModuleEnv<'_>, mismatch: &StateMismatch) -> Blocked {
    let name = env.live.key.name();
    let mut message = format!(
        "{}, so no plan is made; `state restore module/{name}` brings a snapshot back",
        mismatch.message
    );
    if mismatch.id.is_some() {
        message += &format!(", and `state adopt module/{name}` accepts the state as it is");
    }
    Blocked::new(Category::WrongState, message)
}

async fn compare(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    stored: &mut StoredRecord,
) -> Result<Result<(), StateMismatch>, Blocked> {
    let (target, recorded) = (env.objects.state(desired.workspace()), stored.get().state.clone());
    let check = |found: Result<Option<StateHeader>, _>| match found? {
        // Only a run has the key, and so can tell whether such a state is as empty as the recorded state.
        Some(found) if found.is_encrypted && recorded.as_ref().is_none_or(|state| state.empty) => {
            Ok(None)
        }
        found => {
            let found = found.map(|header| header.mark);
            check_state(recorded.as_ref(), found.as_ref()).map(|()| found)
        }
    };
    let cached = env.summary(&target, read).await?;
    let mut found = check(cached.map_or(Ok(None), |secret| Result::clone(&secret.content)));
    // The watch may not have caught up with a run that has just reported.
    if found.is_err() {
        found = check(env.cluster.fetch(&target).await?.map_or(Ok(None), |secret| read(&secret)));
    }
    Ok(match found {
        Ok(found) if is_ahead(recorded.as_ref(), found.as_ref()) => {
            Ok(stored.change(env, |record| record.follow(found)).await?)
        }
        found => found.map(drop),
    })
}

fn read(secret: &Live) -> Result<Option<StateHeader>, StateMismatch> {
    data_of(secret).get(STATE_KEY).map(|packed| StateHeader::of(packed)).transpose()
}

async fn free_the_lock(
    env: &ModuleEnv<'_>,
    desired: &DesiredModule,
    record: &ModuleRecord,
) -> Result<(), Blocked> {
    let target = env.objects.lock(desired.workspace());
    let held = async || {
        let holder = |live: &Live| LockInfo::of_lease(&live.decode().ok()?);
        let lease = env.summary(&target, holder).await?;
        let held = lease.and_then(|lease| Some((lease.metadata, Option::clone(&lease.content)?)));
        Ok::<_, Blocked>(held)
    };
    let Some((lease, holder)) = held().await? else { return Ok(()) };
    let Some(job) = record.last_job.as_ref().and_then(|last| holder.job_up_to(last)) else {
        return Err(Blocked::waiting(format!("{} ({target})", holder.message())));
    };
    let annotation = format!("/metadata/annotations/{}", LOCK_INFO.replace('/', "~1"));
    let operations = vec![
        test_operation("/spec/holderIdentity", holder.id.as_str()),
        json!({"op": "remove", "path": "/spec/holderIdentity"}),
        json!({"op": "remove", "path": annotation}),
    ];
    let request = ControllerRequest { field: "spec.holderIdentity".into(), operations };
    env.applier.ask_controller(env.cluster, Kind::LEASE, &lease, request).await?;
    match held().await? {
        Some((_, holder)) => Err(Blocked::waiting(holder.message())),
        None => {
            env.tell(lock_released(job)).await;
            Ok(())
        }
    }
}

pub(super) fn lock_released(job: &str) -> Event {
    Event::new(
        EventReason::LockReleased,
        format!("released the lock of Job {job}, which has ended"),
    )
}
