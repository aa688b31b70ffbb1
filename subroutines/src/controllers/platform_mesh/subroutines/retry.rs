//! Acts on the retry annotation: asks Flux or Argo CD to try the failed releases again.

use std::collections::BTreeSet;

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::observe;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::model::rollout::RetryRequest;
use crate::model::{flux, release};
use crate::object::ObjectRef;
use crate::runtime::Blocked;

/// Gives the request once it has been passed on. `handled` is the latest that has.
pub(crate) async fn run(
    env: &Env<'_>,
    in_force: Option<&InForce>,
    handled: &mut Option<String>,
) -> Option<RetryRequest> {
    if handled.is_none() {
        *handled = env.mesh.status.as_ref().and_then(|status| status.last_handled_retry.clone());
    }
    let request = RetryRequest::of(env.mesh)?;
    if handled.as_deref() != Some(request.token()) {
        let components =
            in_force?.revision.content.components.iter().filter(|(key, _)| request.covers(key));
        let mut is_passed_on = true;
        for release in components.filter_map(|(_, component)| component.release.as_ref()) {
            // The applier logs a failure and sets the time of the next try.
            is_passed_on &= ask(env, release.target(), request.token()).await.is_ok();
        }
        *handled = Some(is_passed_on.then(|| request.token().to_owned())?);
    }
    Some(request)
}

/// Asks for whatever has failed: the release, or else its source and its HelmChart.
async fn ask(env: &Env<'_>, target: &ObjectRef, token: &str) -> Result<(), Blocked> {
    let Some(health) = observe::health(env, target).await?.filter(|it| it.has_failed()) else {
        return Ok(());
    };
    let Some(live) = env.get(target).await? else { return Ok(()) };
    let (applier, infra) = (env.applier, &env.context.infra);
    let Some(source) = release::source_of(target.kind, &live).filter(|_| health.object != *target)
    else {
        if let Some(request) = release::find(target.kind).and_then(|it| (it.retry)(&live, token)) {
            applier.ask_controller(infra, target.kind, &live, request).await?;
        }
        return Ok(());
    };
    for object in BTreeSet::from([&source, &health.object]) {
        if let Some(live) = env.get(object).await?
            && let Some(request) = flux::retry_request(&live, token)
        {
            applier.ask_controller(infra, object.kind, &live, request).await?;
        }
    }
    Ok(())
}
