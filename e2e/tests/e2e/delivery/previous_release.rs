//! Taking over a platform that the previous release of this operator installed.

use anyhow::Result;
use platform_mesh_e2e::kinds::{APPLICATION, HELM_RELEASE, OCI_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Controllers, RealPlatform, Source, in_own_network, previous_release,
};
use serde_json::json;

use super::stage::{SERVICES, Stage, Technology};
use crate::scene::{NAME, values};

async fn with_previous_release(
    platform: &RealPlatform,
    technology: Technology,
) -> Result<Stage<'_, RealPlatform>> {
    let launch = platform.plane().operator().binary(previous_release()?);
    Stage::with_operator(platform, technology, launch.with_default_trust()).await
}

/// Returns once this release has written its safeguards, and Flux has seen them.
async fn upgrade_operator(stage: &mut Stage<'_, RealPlatform>) -> Result<()> {
    stage.operator.terminate().await?;
    stage.operator =
        stage.controllers.plane().operator().args(["--settle-time=2s"]).start().await?;
    // The previous release did not write this field.
    let account = Some("default".into());
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/tenancy/tenantServiceAccount", account).await?;
    if stage.technology == Technology::Flux {
        for (name, _) in SERVICES {
            stage
                .mesh
                .until(HELM_RELEASE, name, "/status/observedGeneration", Some(2.into()))
                .await?;
        }
    }
    stage.mesh.condition("WaitSubroutine", "Complete", "").await.map(drop)
}

/// Installs a platform with the previous release, leaves a plan waiting, and upgrades the operator.
async fn take_over(
    platform: &RealPlatform,
    technology: Technology,
) -> Result<Stage<'_, RealPlatform>> {
    let mut stage = with_previous_release(platform, technology).await?;
    stage.install().await?;
    stage.mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    stage.publish(&stage.artifacts("2.0.0", "2.0.0")).await?;
    stage.mesh.patch_spec(values("oci", json!({"greeting": "hello", "replicas": 2}))).await?;
    let changes = if technology == Technology::Flux { "6 to change" } else { "4 to change" };
    stage.mesh.plan(changes).await?;
    stage.assert_silent().await?;
    let plan = stage.mesh.plan(changes).await?;

    upgrade_operator(&mut stage).await?;
    stage.assert_settled().await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_helm_revision(1).await?;
    assert_eq!(stage.mesh.plan(changes).await?["id"], plan["id"]);
    assert_eq!(stage.mesh.revisions().await?, [1]);
    Ok(stage)
}

#[tokio::test]
#[cfg_attr(
    not(all(controller_binaries, previous_release)),
    ignore = "needs CONTROLLER_BINARIES and PREVIOUS_RELEASE"
)]
async fn nothing_is_upgraded_and_a_plan_keeps_its_id_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = take_over(&platform, Technology::Flux).await?;
    let install = stage.mesh.get(HELM_RELEASE, "oci").await?["spec"]["install"].take();
    assert_eq!(install["strategy"]["name"], "RetryOnFailure");
    assert!(stage.mesh.get(OCI_REPOSITORY, "oci").await?["spec"]["ref"]["digest"].is_string());

    stage.mesh.approve(&stage.mesh.plan("").await?).await?;
    stage.ready_at(2).await?;
    stage.assert_runs("2.0.0", "2.0.0", "hello").await?;
    stage.assert_helm_revision(2).await?;
    stage.mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    stage.ready_at(1).await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    assert_eq!(stage.mesh.get(HELM_RELEASE, "oci").await?["spec"]["install"], install);
    stage.assert_settled().await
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

#[tokio::test]
#[cfg_attr(
    not(all(controller_binaries, previous_release)),
    ignore = "needs CONTROLLER_BINARIES and PREVIOUS_RELEASE"
)]
async fn only_an_approved_change_of_its_own_moves_a_release_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = with_previous_release(&platform, Technology::Flux).await?;
    let own =
        json!([{"kustomize": {"images": [{"name": "busybox:1.36", "newName": "mirror/busybox"}]}}]);
    stage.mesh.edit_profile(|services| services["helm"]["postRenderers"] = own).await?;
    stage.install().await?;
    stage.mesh.patch_spec(json!({"approval": {"mode": "Manual"}})).await?;
    upgrade_operator(&mut stage).await?;
    platform
        .servers
        .registry
        .overwrite(&Artifact::chart("oci", Source::Oci, "1.0.0"), "unapproved")
        .await?;
    let pulled = stage.mesh.get(OCI_REPOSITORY, "oci").await?["spec"].take();

    stage.mesh.patch_spec(values("git", json!({"greeting": "welcome"}))).await?;
    stage.mesh.approve(&stage.mesh.plan("1 to change").await?).await?;
    stage.ready_at(2).await?;
    let pin = json!({"version": "1.0.0", "digest": format!("sha256:{}", "0".repeat(64))});
    stage.mesh.patch_spec(json!({"pinChartDigests": false, "pins": {"oci-chart": pin}})).await?;
    stage.mesh.plan("1 to change").await?;
    stage.assert_silent().await?;
    assert_eq!(stage.mesh.get(OCI_REPOSITORY, "oci").await?["spec"], pulled);
    for (name, helm_revision) in [("git", 2), ("helm", 1), ("oci", 1)] {
        assert_eq!(stage.installed(name).await?.helm_revision, helm_revision, "{name}");
    }
    Ok(())
}
