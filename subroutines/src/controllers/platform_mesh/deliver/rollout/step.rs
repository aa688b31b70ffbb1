//! A step between two passes: looks at the components that have changed, and starts those whose turn has come.
//!
//! So a step costs the same however large the platform is. Whatever else a change means is left to a pass.

use crate::model::revision::StoredProgress;
use std::collections::BTreeSet;

use jiff::Timestamp;
use platform_mesh_api::RolloutState::{Failed, Moving, Waiting};

use super::driver::{self, RolloutMemory};
use super::observe::observe;
use crate::controllers::platform_mesh::deliver::Platform;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::InForce;
use crate::delivery::Reports;
use crate::model::content::{Component, Content};
use crate::model::kinds::is_delivered;
use crate::model::rollout::Rollouts;
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;

/// `in_force` and `reports` are from the latest pass. The step adds its own reports.
pub(crate) async fn step(
    env: &Env<'_>,
    in_force: &InForce,
    changed: &BTreeSet<ObjectRef>,
    reports: &mut Reports,
    RolloutMemory(memory): &mut RolloutMemory,
) {
    let (signal, Some(rollouts)) = (env.applier.reader.signal(), memory) else { return };
    let is_expected = |object: &ObjectRef| {
        StoredProgress::is_named_by(env.key(), &object.key)
            || (is_delivered(object.kind) && rollouts.state(&object.key) == Some(Moving))
    };
    if !changed.iter().all(is_expected) {
        signal.trigger_debounced();
    }
    let components = BTreeSet::from_iter(
        changed.iter().filter(|object| is_delivered(object.kind)).map(|object| &object.key),
    );
    if components.is_empty() && !changed.is_empty() {
        return;
    }
    let platform = Platform::new(env, in_force).await;
    if !matches!(advance(env, &platform, rollouts, components, reports).await, Ok(NextUp::Step)) {
        signal.trigger_now();
    }
}

enum NextUp {
    Step,
    Pass,
}

async fn advance(
    env: &Env<'_>,
    platform: &Platform<'_>,
    rollouts: &mut Rollouts,
    changed: BTreeSet<&Key>,
    reports: &mut Reports,
) -> Result<NextUp, Blocked> {
    let revision = &platform.in_force.revision;
    let (mut has_news, mut due) = (changed.is_empty(), Content::default());
    for (key, entry) in
        changed.into_iter().filter_map(|key| Some((key, revision.content.enabled(key)?)))
    {
        let seen = observe(platform, rollouts, (key, entry), reports.get(key)).await;
        has_news |= rollouts.observe(key, seen);
        if rollouts.state(key) == Some(Moving) {
            due.components.insert(key.clone(), entry.clone());
        }
    }

    let mut next = NextUp::Step;
    if has_news {
        let step = rollouts.advance(
            rollouts.starting_point(&env.live.uid),
            driver::settings(env)?,
            None,
            Timestamp::now(),
        );
        if step.progress.count(Failed) != rollouts.progress().count(Failed)
            || !step.progress.has(Waiting)
        {
            next = NextUp::Pass;
        }
        // A crash may lose that a component is done, but not that a component has started.
        if !step.started.is_empty() {
            driver::store(env, &rollouts.revision, &step.progress).await?;
        }
        env.applier.reader.signal().take_steps(step.due.and_then(driver::as_instant));
        due.components.extend(
            step.started
                .iter()
                .filter_map(|key| Some((key.clone(), revision.content.enabled(key)?.clone()))),
        );
        rollouts.commit(step);
    }

    for entry in due.components.values() {
        if needs_a_pass(platform, entry).await? {
            return Ok(NextUp::Pass);
        }
    }
    reports.extend(platform.delivery.deliver(&due, reports, env.workloads).await);
    Ok(next)
}

/// Only a pass knows the other releases that a new release may have to wait for.
async fn needs_a_pass(
    Platform { in_force, delivery, .. }: &Platform<'_>,
    entry: &Component,
) -> Result<bool, Blocked> {
    let Some(release) = entry.release.as_ref().map(|release| release.target()) else {
        return Ok(false);
    };
    let may_wait = release.kind == Kind::APPLICATION
        || !entry.install_after.is_empty()
        || !in_force.revision.retired.is_empty();
    Ok(may_wait && delivery.access.get(release).await?.is_none())
}
