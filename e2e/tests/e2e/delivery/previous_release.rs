//! Taking over a platform that the previous release of this operator installed.

use anyhow::{Context, Result};
use platform_mesh_e2e::kinds::{APPLICATION, PLATFORM_MESH};
use platform_mesh_e2e::{Controllers, RealPlatform, eventually, in_own_network, repository};
use serde_json::json;

use super::stage::{SERVICES, Stage, Technology};
use crate::scene::NAME;

/// Returns once this release has made the platform Ready again.
async fn take_over(
    platform: &RealPlatform,
    technology: Technology,
) -> Result<Stage<'_, RealPlatform>> {
    let previous = std::env::var_os("PREVIOUS_RELEASE").context("PREVIOUS_RELEASE is not set")?;
    let launch = platform.plane().operator().binary(repository().join(previous));
    let mut stage = Stage::with_operator(platform, technology, launch).await?;
    stage.install().await?;
    eventually("all is installed", || async {
        for (name, _) in SERVICES {
            stage.installed(name).await?;
        }
        Ok(())
    })
    .await?;
    stage.assert_helm_revision(1).await?;

    stage.operator.terminate().await?;
    stage.operator = platform.plane().operator().args(["--settle-time=2s"]).start().await?;
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(json!(2))).await?;
    // The previous release stored no platform version, so that comes after the settle time.
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/version", Some("0.1.0".into())).await?;
    stage.assert_settled().await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    Ok(stage)
}

#[tokio::test]
#[cfg_attr(
    not(all(controller_binaries, previous_release)),
    ignore = "needs CONTROLLER_BINARIES and PREVIOUS_RELEASE"
)]
async fn only_a_git_chart_is_upgraded_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let stage = take_over(&platform, Technology::Flux).await?;
    for (name, expected) in [("git", 2), ("helm", 1), ("oci", 1)] {
        assert_eq!(stage.installed(name).await?.helm_revision, expected, "{name}");
    }
    Ok(())
}

#[tokio::test]
#[cfg_attr(
    not(all(controller_binaries, previous_release)),
    ignore = "needs CONTROLLER_BINARIES and PREVIOUS_RELEASE"
)]
async fn nothing_is_synced_again_on_real_argocd() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?;
        let stage = take_over(&platform, Technology::ArgoCd).await?;
        for (name, _) in SERVICES {
            let application = stage.mesh.get(APPLICATION, name).await?;
            assert_eq!(
                application["status"]["history"].as_array().map(Vec::len),
                Some(1),
                "{name}"
            );
        }
        Ok(())
    })
    .await
}
