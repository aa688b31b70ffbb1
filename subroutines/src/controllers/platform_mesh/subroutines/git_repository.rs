//! `GitRepositorySubroutine`: writes a Flux GitRepository for each chart or folder of manifests
//! that is in git.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::source::{self, WrittenSources};
use crate::model::content::Revision;
use crate::object::Kind;
use crate::runtime::chain::Finished;

pub(crate) async fn run(env: &Env<'_>, revision: &Revision) -> Finished<WrittenSources> {
    let written = source::write(env, &revision.content, Kind::GIT_REPOSITORY).await;
    Finished { outcome: written.delivery.outcome([]), output: written }
}
