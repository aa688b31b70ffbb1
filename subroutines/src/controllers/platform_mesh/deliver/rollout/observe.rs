//! What the cluster shows of one component, for the rollouts.

use platform_mesh_api::RolloutState::{self, Done, Waiting};

use crate::controllers::platform_mesh::deliver::Platform;
use crate::controllers::platform_mesh::plan::InForce;
use crate::delivery::ComponentReport;
use crate::model::content::{Component, Member, RemovalPolicy};
use crate::model::flux::AWAITING_CHART;
use crate::model::health::Readiness;
use crate::model::rollout::{Observation, Rollouts};
use crate::model::workload::Vitals;
use crate::model::written::SAFEGUARD_FIELDS;
use crate::object::Key;
use crate::runtime::Blocked;

/// `report` is from the latest delivery of the component.
pub(super) async fn observe(
    platform @ Platform { in_force, .. }: &Platform<'_>,
    rollouts: &Rollouts,
    (key, asked): (&Key, &Component),
    report: Option<&ComponentReport>,
) -> Observation {
    let state = rollouts.state(key);
    let waiting = in_force.revision.member(key).filter(|_| state == Some(Waiting));
    let seen = match waiting {
        Some(member) => {
            before_its_turn(platform, member.before.as_deref(), asked, rollouts.is_resuming).await
        }
        None => with_its_content(platform, asked, state).await,
    };
    // Writing an unreadable object reports the error, and other components need not wait for that.
    let unread = |blocked: Blocked| Observation {
        readiness: Readiness::Progressing(blocked.message),
        is_behind: true,
        ..Observation::default()
    };
    let mut seen = seen.unwrap_or_else(unread);
    // A contest may pass, as when an object changes charts in this rollout. Otherwise the timeout names the contest.
    if let Some(contest) = report.and_then(ComponentReport::contest) {
        seen.cause = Some(contest.message.clone());
    }
    Observation {
        is_refused: report.is_some_and(ComponentReport::is_refused),
        is_past_old_failure: seen.is_past_old_failure
            || report.is_some_and(|report| report.is_written() && !report.has_failed()),
        objection: waiting.and_then(|member| objection(in_force, (key, asked), member)),
        ..seen
    }
}

async fn health_of(
    Platform { delivery, workloads, .. }: &Platform<'_>,
    entry: &Component,
) -> Result<Observation, Blocked> {
    let Vitals { readiness, cause, crash, is_shaky, is_unknown, .. } =
        delivery.vitals(entry, workloads).await?;
    let mut is_paused = is_unknown || matches!(readiness, Readiness::Paused(_));
    if let Some(release) = &entry.release {
        is_paused |= delivery
            .access
            .get(release.target())
            .await?
            .is_some_and(|live| live.has_pause_annotation());
    }
    Ok(Observation { readiness, is_paused, cause, crash, is_shaky, ..Observation::default() })
}

/// If the progress `may_be_old`, as after a loss, the component's objects tell whether the component has moved.
async fn before_its_turn(
    platform @ Platform { delivery, .. }: &Platform<'_>,
    given: Option<&Component>,
    asked: &Component,
    may_be_old: bool,
) -> Result<Observation, Blocked> {
    let mut has_moved = may_be_old;
    for object in asked.objects().filter(|_| may_be_old) {
        let live = delivery.access.get_if_installed(object.target()).await?;
        has_moved &= live.is_some_and(|live| {
            delivery.to_write(asked, object, Some(&live)).object.was_written_to(&live)
        });
    }
    Ok(Observation { is_behind: !has_moved, ..health_of(platform, given.unwrap_or(asked)).await? })
}

async fn with_its_content(
    platform @ Platform { delivery, .. }: &Platform<'_>,
    entry: &Component,
    state: Option<RolloutState>,
) -> Result<Observation, Blocked> {
    let mut seen = health_of(platform, entry).await?;
    for object in entry.objects().filter(|_| state != Some(Done)) {
        let Some(live) = delivery.access.get(object.target()).await? else {
            seen.is_behind |= state.is_some();
            continue;
        };
        // Fields that are still to be reclaimed do not count, and nor does a suspension.
        let written = delivery.to_write(entry, object, Some(&live)).object.reclaiming(None);
        if state.is_none() {
            // A change of an earlier revision may never have arrived.
            seen.is_behind |= delivery.pending_change(&written, &live).await?.is_some();
        } else if let Some(pending) = delivery.pending_write(&written).await? {
            // The safeguards of a first install change after the content has been written.
            let lacks_only_safeguards =
                pending.touches_only(&SAFEGUARD_FIELDS) && written.was_written_to(&live);
            // A release that awaits its chart shows the health of the new source.
            seen.is_behind |= !lacks_only_safeguards && live.annotation(AWAITING_CHART).is_none();
            seen.is_paused |= pending.pause.is_some();
        }
    }
    if let Some(release) =
        entry.release.as_ref().filter(|_| state.is_some_and(|state| state != Done))
        && let Some(health) = delivery.health(release.target()).await?
    {
        (seen.busy_for, seen.is_past_old_failure) =
            (health.busy_for, health.is_own_failure && !seen.is_behind);
    }
    Ok(seen)
}

/// A reinstall was approved some time before its turn, and the input may have changed its mind since.
fn objection(
    in_force: &InForce,
    (key, asked): (&Key, &Component),
    member: &Member,
) -> Option<&'static str> {
    let approved = asked.installation().filter(|_| member.reinstalls)?;
    if in_force.removal_of(key).max(asked.removal) == RemovalPolicy::Forbid {
        return Some(
            "the component's change would reinstall it, which `removal: Forbid` rules out",
        );
    }
    if !in_force.knows_input {
        return Some("the component's change would reinstall it, and waits for a valid input");
    }
    let desired = in_force.rendered.as_ref()?.content.enabled(key).and_then(|it| it.installation());
    let is_withdrawn =
        desired.is_none_or(|desired| approved.reason_to_reinstall(&desired).is_some());
    is_withdrawn
        .then_some("the component's change would reinstall it, which the input no longer asks for")
}
