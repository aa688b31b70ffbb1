//! The rollouts' part of a pass.

use crate::runtime::Category;
use platform_mesh_api::RolloutState;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use super::driver::{self, RolloutMemory};
use super::observe::observe;
use super::report::{RolloutReport, report};
use crate::controllers::platform_mesh::deliver::Platform;
use crate::controllers::platform_mesh::env::Env;
use crate::delivery::Reports;
use crate::model::content::{Approver, Revision};
use crate::model::rollout::{RetryRequest, Rollouts};
use crate::object::Key;
use crate::runtime::{Blocked, Done, Finished};

/// What the later subroutines deliver.
pub(crate) struct Running<'a> {
    pub platform: &'a Platform<'a>,
    /// The revision in force, in which each component has what it was last given.
    pub revision: Arc<Revision>,
    /// The retired components whose removal waits for a rollout.
    pub postponed: BTreeSet<Key>,
    pub report: RolloutReport,
}

/// `retried` is the token of the latest retry that was passed on. `earlier` are the last pass's reports.
pub(crate) async fn run<'a>(
    env: &Env<'_>,
    platform: &'a Result<Platform<'a>, Blocked>,
    retried: &Option<String>,
    earlier: &Reports,
    RolloutMemory(memory): &mut RolloutMemory,
) -> Result<Finished<Running<'a>>, Blocked> {
    let platform = platform.as_ref()?;
    let in_force = &platform.in_force.revision;
    memory.take_if(|known| known.revision.id() != in_force.id());
    let rollouts = memory.get_or_insert_with(|| Rollouts::new(in_force.clone()));

    let request = RetryRequest::of(env.mesh);
    let request = request.filter(|request| {
        retried.as_deref() == Some(request.token())
            || in_force.progress.has_handled(request.token())
    });
    let advanced = advance(env, platform, rollouts, request, earlier).await;
    rollouts.is_resuming |= advanced.is_err();

    let (mut report, open) = report(env, platform.in_force, rollouts);
    report.is_active = open.as_ref().is_some_and(|open| open.category == Category::Waiting)
        && matches!(advanced, Ok(Some(_)));
    report.next_step =
        advanced.as_ref().ok().copied().filter(|_| rollouts.progress().has(RolloutState::Waiting));
    let mut revision = in_force.clone();
    if revision.progress != *rollouts.progress() {
        Arc::make_mut(&mut revision).progress = rollouts.progress().clone();
    }
    if let Cow::Owned(given) = revision.given() {
        revision = given.into();
    }
    let retired = revision
        .retired
        .iter()
        .filter(|entry| entry.object.kind.is_release())
        .map(|entry| &entry.component);
    let postponed =
        retired.filter(|component| rollouts.delays_removal(component)).cloned().collect();
    let outcome = Blocked::any_of(advanced.err().into_iter().chain(open)).map(|()| Done::default());
    Ok(Finished { output: Running { platform, revision, postponed, report }, outcome })
}

/// Returns when the next soak time or timeout ends.
async fn advance(
    env: &Env<'_>,
    platform: &Platform<'_>,
    rollouts: &mut Rollouts,
    request: Option<RetryRequest>,
    earlier: &Reports,
) -> Result<Option<Instant>, Blocked> {
    let (revision, is_open) = (&platform.in_force.revision, !rollouts.progress().is_complete());
    let settings = match driver::settings(env) {
        Err(_) if !is_open => return Ok(None),
        settings => settings?,
    };
    if rollouts.progress().has(RolloutState::Waiting) {
        // A change during the rest of this pass may open a gate.
        env.applier.reader.signal().take_steps(None);
    }
    for (key, entry) in
        revision.content.components.iter().filter(|(_, entry)| is_open && !entry.is_disabled)
    {
        let seen = observe(platform, rollouts, (key, entry), earlier.get(key)).await;
        rollouts.observe(key, seen);
    }
    let mut progress = rollouts.starting_point(&env.live.uid);
    let request = request.filter(|request| {
        let requester = Approver::of_request(
            env.mesh,
            &request.id(),
            env.context.settings.are_approvers_verified,
        );
        request.record(&mut progress, revision, requester)
    });
    let step = rollouts.advance(progress, settings, request.as_ref(), Timestamp::now());
    driver::store(env, &rollouts.revision, &step.progress).await?;
    let due = step.due.and_then(driver::as_instant);
    rollouts.commit(step);
    Ok(due.inspect(|due| env.wake_at(*due)))
}
