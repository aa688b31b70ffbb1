//! `HelmRepositorySubroutine`: writes a Flux HelmRepository for each chart from a Helm repository.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::new_chart;
use crate::controllers::platform_mesh::observe;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::{self, WrittenSources};
use crate::model::content::Component;
use crate::model::flux;
use crate::object::{Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::chain::Finished;

pub(crate) async fn run(env: &Env<'_>, in_force: &InForce) -> Finished<WrittenSources> {
    let written = source::write(env, in_force, Kind::HELM_REPOSITORY).await;
    let mut blockers = Vec::new();
    for (_, component, repository) in
        source::of_kind(&in_force.revision.content, Kind::HELM_REPOSITORY)
    {
        if let Err(blocked) = refresh_index(env, component, repository.target()).await {
            blockers.push(blocked);
        }
    }
    Finished { outcome: written.delivery.outcome(blockers), output: written }
}

/// Makes Flux fetch the repository's index again. A version that has just been published would
/// otherwise wait for the repository's interval.
async fn refresh_index(
    env: &Env<'_>,
    component: &Component,
    repository: &ObjectRef,
) -> Result<(), Blocked> {
    if let Some(token) = index_token(env, component).await
        && let Some(live) = env.get(repository).await?
        && let Some(request) = flux::index_request(&live, &token)
    {
        env.applier.ask_controller(&env.context.infra, repository.kind, &live, request).await?;
    }
    Ok(())
}

/// For the version that the release is about to get, or else for the one that it has and the index
/// lacks. Later subroutines report a release that cannot be read.
async fn index_token(env: &Env<'_>, component: &Component) -> Option<String> {
    let release = component.release.as_ref()?;
    let live = env.get(release.target()).await.ok()??;
    match new_chart::index_token(env, component, release, &live).await.ok()? {
        Some(token) => Some(token),
        None => observe::health(env, release.target()).await.ok()??.index_request,
    }
}
