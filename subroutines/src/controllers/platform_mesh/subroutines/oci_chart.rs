//! `OciChartSubroutine`: writes a Flux OCIRepository for each chart in an OCI registry.

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::revisions::InForce;
use crate::controllers::platform_mesh::source::{self, WrittenSources};
use crate::object::Kind;
use crate::runtime::chain::Finished;

pub(crate) async fn run(env: &Env<'_>, in_force: &InForce) -> Finished<WrittenSources> {
    let written = source::write(env, in_force, Kind::OCI_REPOSITORY).await;
    Finished { outcome: written.delivery.outcome([]), output: written }
}
