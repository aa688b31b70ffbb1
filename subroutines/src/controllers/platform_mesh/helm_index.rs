//! Having Flux fetch a Helm repository's index when it is needed, and not at its next interval.
//!
//! A release gets another version only after that. With an index that lacks the version, its HelmChart
//! fails and keeps the old chart. When a new index makes it try again, helm-controller takes it for
//! ready, and pairs that chart with the new values.

use super::env::Env;
use super::observe;
use crate::model::content::Component;
use crate::model::flux;
use crate::object::{Kind, ObjectRef};
use crate::runtime::Blocked;

/// Where a component stands after [`refresh`].
pub(super) struct Refresh {
    /// Whether its release must wait for the index, also if the request has failed.
    pub is_awaited: bool,
    pub request: Result<(), Blocked>,
}

/// Asks for the index if the release is about to get another version, or has one that the index lacks.
pub(super) async fn refresh(env: &Env<'_>, component: &Component) -> Refresh {
    let mut refresh = Refresh { is_awaited: false, request: Ok(()) };
    let Some(repository) = repository_of(component) else { return refresh };
    // Writing a repository that cannot be read has given the error.
    let Ok(Some(live)) = env.get(repository).await else { return refresh };
    let token = match token_for_new_version(env, component).await {
        Some(token) => {
            refresh.is_awaited = flux::awaits_index(&live, &token);
            Some(token)
        }
        None => token_for_missing_version(env, component).await,
    };
    if let Some(request) = token.and_then(|token| flux::index_request(&live, &token)) {
        let infra = &env.context.infra;
        refresh.request =
            env.applier.ask_controller(infra, repository.kind, &live, request).await.map(drop);
    }
    refresh
}

fn repository_of(component: &Component) -> Option<&ObjectRef> {
    let source = component.source.as_ref().filter(|_| !component.suspended)?.target();
    (source.kind == Kind::HELM_REPOSITORY).then_some(source)
}

/// Writing a release that cannot be read gives the error.
async fn token_for_new_version(env: &Env<'_>, component: &Component) -> Option<String> {
    let release = component.release.as_ref()?;
    let live = env.get(release.target()).await.ok()??;
    let pending = env.pending_change(release, &live).await.ok()??;
    let is_due = pending.pause.is_none() && pending.touches(&["spec", "chart", "spec", "version"]);
    is_due.then(|| flux::index_token(&component.version, &live))
}

async fn token_for_missing_version(env: &Env<'_>, component: &Component) -> Option<String> {
    observe::health(env, component.release.as_ref()?.target()).await.ok()??.index_request
}
