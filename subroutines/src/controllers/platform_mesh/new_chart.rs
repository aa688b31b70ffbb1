//! Making Flux take a new chart and new values in one upgrade.
//!
//! The chart is named in the source and the values are in the release, and Flux acts on either. So
//! when both change, the release is suspended, the source is written, and once Flux has the chart one
//! write brings the values and resumes the release. Each step follows from the live objects, so a
//! crash loses none.

use platform_mesh_api::Reason;

use super::env::Env;
use super::owners::owner_of_listed;
use super::revisions::InForce;
use crate::model::content::Component;
use crate::model::flux::{self, AWAITING_CHART};
use crate::model::owner::Owner;
use crate::model::release;
use crate::object::{DesiredObject, Kind, Live};
use crate::runtime::Blocked;

/// `Ok` if the component's `source` may be written. It suspends the release if that is needed.
pub(super) async fn prepare_for_source(
    env: &Env<'_>,
    in_force: &InForce,
    component: &Component,
    source: &DesiredObject,
) -> Result<(), Blocked> {
    let Some(release) = &component.release else { return Ok(()) };
    // Writing an object that cannot be read gives the error.
    let (Ok(Some(live)), Ok(Some(live_source))) =
        (env.get(release.target()).await, env.get(source.target()).await)
    else {
        return Ok(());
    };
    let (applier, infra, target) = (env.applier, &env.context.infra, release.target());
    if !names_another_chart(env, source, &live_source).await? {
        return Ok(());
    }
    let pending = applier
        .pending_write(infra, &in_force.to_write(component, release, Some(&live)).object)
        .await?;
    let Some(pending) = pending.filter(|it| it.touches(&["spec"])) else { return Ok(()) };
    if pending.pause.is_some() {
        let message = format!("{} is not written while {target} is paused", source.target());
        return Err(Blocked::new(Reason::Suspended, message));
    }
    let is_suspended = |live: &Live| live.annotation(AWAITING_CHART).is_some();
    let source_is_paused =
        applier.pending_write(infra, source).await?.is_some_and(|it| it.pause.is_some());
    if is_suspended(&live)
        || source_is_paused
        || owner_of_listed(env, target.kind, &live) != Owner::Us
    {
        return Ok(());
    }
    let request = flux::suspension_request(&live, &component.version);
    // Flux does not uninstall a suspended release.
    if !live.deleting {
        applier.ask_controller(infra, target.kind, &live, request).await?;
    }
    match env.get(target).await? {
        Some(live) if !is_suspended(&live) && !live.deleting => Err(Blocked::waiting(format!(
            "{} is written once {target} is suspended",
            source.target()
        ))),
        _ => Ok(()),
    }
}

/// `Ok` if `release` may be written to `live`, because Flux would install it with its own chart.
pub(super) async fn check_has_arrived(
    env: &Env<'_>,
    in_force: &InForce,
    component: &Component,
    release: &DesiredObject,
    live: &Live,
) -> Result<(), Blocked> {
    let (target, is_suspended) = (release.target(), live.annotation(AWAITING_CHART).is_some());
    let Some(source) = component.source.as_ref().filter(|_| !component.suspended) else {
        return Ok(());
    };
    if !is_suspended {
        // Drift is repaired at once.
        let pending = env.pending_change(release, live).await?;
        if !pending.is_some_and(|it| it.touches(&["spec"])) {
            return Ok(());
        }
    }
    // If it names another source now, that changes in the same write.
    if release::source_of(target.kind, live).as_ref() != Some(source.target()) {
        return Ok(());
    }
    let Some(live_source) = env.get(source.target()).await? else { return Ok(()) };
    let written = in_force.to_write(component, source, Some(&live_source)).object;
    let (kind, mut is_early) =
        (source.target().kind, names_another_chart(env, &written, &live_source).await?);
    if !is_early && (is_suspended || kind == Kind::GIT_REPOSITORY) {
        // RBAC may leave HelmCharts out.
        let chart = match release::helm_chart_of(target.kind, live) {
            Some(chart) => env.get(&chart).await.ok().flatten(),
            None => None,
        };
        is_early = flux::health::may_get_old_chart(kind, &live_source, chart.as_deref(), release);
    }
    if is_early {
        return Err(Blocked::waiting(format!(
            "{target} is written once Flux has its chart from {}",
            source.target()
        )));
    }
    Ok(())
}

/// Whether `source` has yet to be written, and changes where the chart comes from. Drift does not count.
async fn names_another_chart(
    env: &Env<'_>,
    source: &DesiredObject,
    live: &Live,
) -> Result<bool, Blocked> {
    let Some(pending) = env.pending_change(source, live).await? else { return Ok(false) };
    let has_pulled_the_digest = || {
        let status = flux::status::of(source.target().kind, &flux::RULES, live);
        let digest = source.value()["spec"]["ref"]["digest"].take();
        digest.as_str().is_some_and(|digest| status.artifact_revision.ends_with(digest))
    };
    Ok((pending.touches(&["spec", "url"]) || pending.touches(&["spec", "ref"]))
        && !(pending.touches_only(&[&["spec", "ref", "digest"]]) && has_pulled_the_digest()))
}
