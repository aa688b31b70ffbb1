//! Pulling charts by digest, against a tag that is pushed again.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, OCI_REPOSITORY};
use platform_mesh_e2e::{Artifact, Controllers, RealPlatform, Source, eventually, in_own_network};
use serde_json::{Value, json};

use super::stage::{Stage, Technology};

on_both! {
    switching_it_on_upgrades_nothing: Flux, ArgoCd;
}

async fn switching_it_on_upgrades_nothing(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({"pinChartDigests": false})).await?;
    stage.ready_at(1).await?;
    stage.mesh.patch_spec(json!({"pinChartDigests": true})).await?;
    stage.ready_at(2).await?;
    let (kind, place) = match stage.technology {
        Technology::Flux => (OCI_REPOSITORY, "/spec/ref/digest"),
        Technology::ArgoCd => (APPLICATION, "/spec/source/targetRevision"),
    };
    let source = stage.mesh.get(kind, "oci").await?;
    assert!(
        source.pointer(place).and_then(Value::as_str).is_some_and(|it| it.starts_with("sha256:"))
    );
    stage.assert_settled().await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_helm_revision(1).await
}

/// Makes the controller pull now, and waits until it has.
async fn pull(stage: &Stage<'_, RealPlatform>, request: &str) -> Result<()> {
    let annotate = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    if stage.technology == Technology::Flux {
        stage
            .mesh
            .patch(OCI_REPOSITORY, "oci", annotate("reconcile.fluxcd.io/requestedAt", request))
            .await?;
        stage
            .mesh
            .until(OCI_REPOSITORY, "oci", "/status/lastHandledReconcileAt", Some(request.into()))
            .await?;
    } else {
        stage
            .mesh
            .patch(APPLICATION, "oci", annotate("argocd.argoproj.io/refresh", "hard"))
            .await?;
        stage
            .mesh
            .until(APPLICATION, "oci", "/metadata/annotations/argocd.argoproj.io~1refresh", None)
            .await?;
    }
    Ok(())
}

async fn a_tag_that_is_pushed_again(platform: RealPlatform, technology: Technology) -> Result<()> {
    let mut stage = Stage::prepare(&platform, technology).await?;
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    let is_default = technology == Technology::Flux;
    stage
        .mesh
        .set_spec(if is_default { json!({}) } else { json!({"pinChartDigests": true}) })
        .await?;
    stage.ready_at(1).await?;

    platform
        .servers
        .registry
        .overwrite(&Artifact::chart("oci", Source::Oci, "1.0.0"), "unapproved")
        .await?;
    pull(&stage, "first").await?;
    stage.assert_settled().await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_helm_revision(1).await?;

    // Without the digest, the same push does change the platform.
    stage.mesh.patch_spec(json!({"pinChartDigests": false})).await?;
    stage.ready_at(2).await?;
    pull(&stage, "second").await?;
    eventually("the other chart is installed", || async {
        ensure!(stage.installed("oci").await?.chart == "unapproved");
        Ok(())
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_tag_that_is_pushed_again_changes_nothing_on_real_flux() -> Result<()> {
    a_tag_that_is_pushed_again(RealPlatform::with_flux().await?, Technology::Flux).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_tag_that_is_pushed_again_changes_nothing_on_real_argocd() -> Result<()> {
    in_own_network(async || {
        a_tag_that_is_pushed_again(RealPlatform::with_argocd("team-*").await?, Technology::ArgoCd)
            .await
    })
    .await
}
