//! `OciChartSubroutine`: writes a Flux OCIRepository for each chart in an OCI registry.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::source::{self, WrittenSources};
use crate::model::content::Revision;
use crate::object::Kind;
use crate::runtime::chain::Finished;

pub(crate) async fn run(env: &Env<'_>, revision: &Revision) -> Finished<WrittenSources> {
    let written = source::write(env, &revision.content, Kind::OCI_REPOSITORY).await;
    Finished { outcome: written.delivery.outcome([]), output: written }
}
