//! Acts on the retry annotation: asks Flux or Argo CD to try the failed releases again.

use super::platform::Platform;
use crate::controllers::platform_mesh::env::Env;
use crate::model::rollout::RetryRequest;
use crate::runtime::Blocked;

/// Returns the token of the latest request that has been passed on. `handled` is the previous token.
pub(crate) async fn run(
    env: &Env<'_>,
    platform: &Result<Platform<'_>, Blocked>,
    handled: &Option<String>,
) -> Option<String> {
    let (Some(request), Ok(Platform { in_force, delivery, .. })) =
        (RetryRequest::of(env.mesh), platform)
    else {
        return handled.clone();
    };
    if handled.as_deref() == Some(request.token())
        || in_force.revision.progress.has_handled(request.token())
    {
        return handled.clone().or_else(|| Some(request.token().to_owned()));
    }
    let components =
        in_force.revision.content.components.iter().filter(|(key, _)| request.covers(key));
    let mut is_passed_on = true;
    for (_, component) in components {
        // The applier logs a failure and sets the time of the next try.
        is_passed_on &= delivery.retry(component, request.token(), env.workloads).await.is_ok();
    }
    if is_passed_on { Some(request.token().to_owned()) } else { handled.clone() }
}
