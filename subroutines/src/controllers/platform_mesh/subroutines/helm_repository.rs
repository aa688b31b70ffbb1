//! `HelmRepositorySubroutine`: writes a Flux HelmRepository for each chart from a Helm repository.

use futures::{StreamExt, stream};

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::helm_index;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::{self, WrittenSources};
use crate::object::Kind;
use crate::runtime::WRITE_CONCURRENCY;
use crate::runtime::chain::Finished;

pub(crate) async fn run(env: &Env<'_>, in_force: &InForce) -> Finished<WrittenSources> {
    let mut written = source::write(env, in_force, Kind::HELM_REPOSITORY).await;
    let all = Vec::from_iter(source::of_kind(&in_force.revision.content, Kind::HELM_REPOSITORY));
    let requests = stream::iter(0..all.len()).map(|index| helm_index::refresh(env, all[index].1));
    let refreshed: Vec<_> = requests.buffered(WRITE_CONCURRENCY).collect().await;
    let waiting = all.iter().zip(&refreshed).filter(|(_, it)| it.is_awaited);
    written.awaiting_index = waiting.map(|((key, ..), _)| (*key).clone()).collect();
    let outcome = written.delivery.outcome(refreshed.into_iter().filter_map(|it| it.request.err()));
    Finished { outcome, output: written }
}
