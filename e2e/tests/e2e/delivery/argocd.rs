//! What only Argo CD needs.

use anyhow::Result;
use platform_mesh_e2e::kinds::{APP_PROJECT, APPLICATION, CONFIG_MAP};
use platform_mesh_e2e::{
    Artifact, Content, Controllers, Mark, Platform, RealPlatform, Source, condition, in_own_network,
};
use serde_json::{Value, json};

use super::stage::{Stage, Technology};

const PROJECT: &str = "platform-mesh-runtime";

on_both! {
    the_project_stays_wide_until_the_prune_is_done: ArgoCd;
    an_empty_field_that_a_sync_drops_is_not_put_back: ArgoCd;
    a_version_that_failed_is_tried_again_when_it_comes_back: ArgoCd;
}

async fn the_project_stays_wide_until_the_prune_is_done(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let allowed = async |stage: &Stage<'_, _>| {
        let project =
            Controllers::plane(stage.controllers).admin.get(APP_PROJECT, "argocd", PROJECT).await?;
        anyhow::Ok(project["spec"]["destinations"].to_string().contains("metrics"))
    };
    let mut artifacts = stage.artifacts("1.0.0", "1.0.0");
    artifacts.push(Artifact::new(&["crds"], "chart", "crds", "1.0.0", Content::Chart(Source::Oci)));
    stage.publish(&artifacts).await?;
    let entry = json!({
        "enabled": true, "name": "crds", "targetNamespace": "metrics",
        "ocmComponentName": "crds", "ocmResourceName": "chart",
    });
    stage.mesh.set_spec(json!({"infraValues": {"prometheusOperatorCRDs": entry}})).await?;
    stage.ready_at(1).await?;
    assert!(
        allowed(stage).await? && stage.controllers.installed("metrics", "crds").await?.is_some()
    );

    stage.mesh.set_spec(json!({"approval": {"autoPrune": true}})).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.controllers.installed("metrics", "crds").await?, None);
    assert!(!allowed(stage).await?);
    stage.assert_settled().await
}

async fn an_empty_field_that_a_sync_drops_is_not_put_back(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let ignored = json!([{"group": "", "kind": "Service", "jsonPointers": ["/spec/clusterIP"]}]);
    stage.mesh.edit_profile(|all| all["oci"]["ignoreDifferences"] = ignored).await?;
    stage.install().await?;
    let application = stage.mesh.get(APPLICATION, "oci").await?;
    assert_eq!(application["spec"]["ignoreDifferences"][0].get("group"), None);
    stage.assert_settled().await?;
    let writes = stage.mesh.writes_since(Mark::START).await?;
    // The second write starts the sync.
    assert_eq!(writes.iter().filter(|write| write.ends_with("applications oci")).count(), 2);
    Ok(())
}

/// Argo CD does not sync a source again whose failed sync it still has on record.
async fn a_version_that_failed_is_tried_again_when_it_comes_back(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    stage.publish(&stage.broken_charts("2.0.0", "1.0.0")).await?;
    stage.all_failed().await?;
    stage.mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    stage.ready_at(1).await?;
    let application = stage.mesh.get(APPLICATION, "oci").await?;
    assert_eq!(application["status"]["operationState"]["phase"], "Succeeded");

    stage.mesh.patch_spec(json!({"rollbackTo": null})).await?;
    let message = stage.mesh.state("oci", "Failed").await?["message"].to_string();
    assert!(message.contains("data[not allowed]"), "{message}");
    Ok(())
}

/// Hooks are no part of what Argo CD compares, so by itself it would call this Synced and be done.
#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_corrected_hook_is_run_on_real_argocd() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?;
        let mut stage = Stage::prepare(&platform, Technology::ArgoCd).await?;
        let with_key = |key: &str| json!({"values": {"oci": {"values": {"hookKey": key}}}});
        stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
        stage.mesh.set_spec(with_key("not allowed")).await?;
        stage.mesh.state("oci", "Failed").await?;
        assert_eq!(stage.installed("oci").await?.chart, "1.0.0");

        stage.mesh.set_spec(with_key("allowed")).await?;
        stage.ready_at(2).await?;
        assert_eq!(stage.mesh.get(CONFIG_MAP, "oci-hook").await?["data"]["allowed"], "ran");
        stage.assert_settled().await
    })
    .await
}

async fn assert_the_namespace_is_named(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;
    let hint = format!("add {} to Argo CD's --application-namespaces", stage.mesh.namespace);
    stage.mesh.condition("Ready", "Stopped", &hint).await?;
    stage.assert_silent().await?;
    stage.mesh.condition("Ready", "Stopped", &hint).await.map(drop)
}

#[tokio::test]
async fn a_namespace_that_the_stand_in_ignores_is_named() -> Result<()> {
    let platform = Platform::start().await?;
    platform.argocd.ignore("*");
    assert_the_namespace_is_named(&mut Stage::prepare(&platform, Technology::ArgoCd).await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_namespace_that_real_argocd_ignores_is_named() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("elsewhere").await?;
        assert_the_namespace_is_named(&mut Stage::prepare(&platform, Technology::ArgoCd).await?)
            .await
    })
    .await
}

#[tokio::test]
async fn a_project_that_an_admin_made_is_used_as_it_is() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::ArgoCd).await?;
    let namespace = stage.mesh.namespace.clone();
    let project = |sources: Value| {
        let destination =
            json!({"server": "https://kubernetes.default.svc", "namespace": namespace});
        json!({
            "apiVersion": APP_PROJECT.api_version, "kind": APP_PROJECT.kind,
            "metadata": {"name": PROJECT, "namespace": "argocd"},
            "spec": {"sourceNamespaces": sources, "destinations": [destination]},
        })
    };
    platform.apply_object(&project(json!([]))).await?;
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.mesh.condition("Ready", "Stopped", "InvalidSpecError: the project").await?;

    let made = platform.apply_object(&project(json!([namespace]))).await?;
    let mesh = stage.ready_at(1).await?;
    let note = condition(&mesh, "HelmReleaseSubroutine")["message"].to_string();
    assert!(note.contains("is someone else's"), "{note}");
    assert_eq!(platform.get(APP_PROJECT, "argocd", PROJECT).await?, made);
    Ok(())
}
