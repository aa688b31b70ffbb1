//! A new release waits for what Flux or Argo CD cannot wait for.

use anyhow::Result;
use platform_mesh_e2e::kinds::{APPLICATION, HELM_RELEASE};
use platform_mesh_e2e::{Artifact, Content, Controllers};
use serde_json::json;

use super::stage::{MANIFESTS, Stage, Technology};

on_both! {
    a_release_waits_for_a_failing_dependency: Flux, ArgoCd;
    a_dependency_that_is_dropped_holds_nothing: ArgoCd;
    a_given_sync_wave_waits_for_the_lower_ones: ArgoCd;
    a_given_sync_wave_waits_for_one_that_is_not_resolved: ArgoCd;
    a_failing_application_without_a_wave_holds_no_other: ArgoCd;
}

async fn publish_broken_manifests(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let break_manifests = |it: Artifact| if it.name == MANIFESTS { it.broken() } else { it };
    let artifacts: Vec<_> =
        stage.artifacts("1.0.0", "1.0.0").into_iter().map(break_manifests).collect();
    stage.publish(&artifacts).await
}

/// Starts an install in which the manifests are broken and in wave 0, and `oci` is held.
async fn install_with_broken_manifests(
    stage: &mut Stage<'_, impl Controllers>,
    why: &str,
) -> Result<()> {
    publish_broken_manifests(stage).await?;
    stage.mesh.set_spec(json!({"infraValues": {"gatewayApi": {"syncWave": 0}}})).await?;

    stage.mesh.state(MANIFESTS, "Failed").await?;
    stage.mesh.state("helm", "Ready").await?;
    let message = stage.mesh.state("oci", "Progressing").await?["message"].to_string();
    assert!(message.contains(why), "{message}");
    for kind in [HELM_RELEASE, APPLICATION] {
        assert_eq!(stage.mesh.find(kind, "oci").await?, None);
    }
    Ok(())
}

async fn correct_the_manifests(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.publish(&stage.artifacts("1.0.1", "1.0.0")).await?;
    stage.ready_at(2).await?;
    stage.assert_runs("1.0.1", "1.0.0", "hello").await?;
    stage.assert_settled().await
}

/// Under Flux the dependency is a Kustomization, which a HelmRelease cannot name.
async fn a_release_waits_for_a_failing_dependency(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.mesh.edit_profile(|all| all["oci"]["dependsOn"] = json!([{"name": MANIFESTS}])).await?;
    install_with_broken_manifests(stage, "/manifests is ready").await?;
    correct_the_manifests(stage).await
}

/// That edit changes no object.
async fn a_dependency_that_is_dropped_holds_nothing(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.mesh.edit_profile(|all| all["oci"]["dependsOn"] = json!([{"name": MANIFESTS}])).await?;
    install_with_broken_manifests(stage, "/manifests is ready").await?;
    stage.mesh.edit_profile(|all| all["oci"]["dependsOn"] = json!([])).await?;
    stage.mesh.state("oci", "Ready").await?;
    assert_eq!(stage.installed("oci").await?.chart, "1.0.0");
    Ok(())
}

async fn a_given_sync_wave_waits_for_the_lower_ones(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.mesh.edit_profile(|all| all["oci"]["syncWave"] = 4.into()).await?;
    install_with_broken_manifests(stage, "/manifests of wave 0 is synced").await?;
    correct_the_manifests(stage).await
}

async fn a_given_sync_wave_waits_for_one_that_is_not_resolved(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let mut artifacts = stage.artifacts("1.0.0", "1.0.0");
    artifacts.retain(|it| !(it.name == "helm" && it.content == Content::Image));
    stage.publish(&artifacts).await?;
    stage
        .mesh
        .set_spec(json!({"values": {"helm": {"syncWave": 2}, "oci": {"syncWave": 3}}}))
        .await?;
    stage.mesh.state("git", "Ready").await?;
    stage.mesh.condition("HelmReleaseSubroutine", "Stopped", "/helm of wave 2 is synced").await?;
    assert_eq!(stage.mesh.find(APPLICATION, "oci").await?, None);

    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.ready_at(2).await.map(drop)
}

/// It may fail for lack of a CRD that the other brings.
async fn a_failing_application_without_a_wave_holds_no_other(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    publish_broken_manifests(stage).await?;
    stage.mesh.set_spec(json!({"values": {"oci": {"syncWave": 4}}})).await?;
    stage.mesh.state("oci", "Ready").await?;
    stage.mesh.state(MANIFESTS, "Failed").await.map(drop)
}
