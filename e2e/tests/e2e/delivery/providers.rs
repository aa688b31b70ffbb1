//! A ManagedProvider's charts, which go through the same delivery as a platform's.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::VOLUME_CLAIM;
use platform_mesh_e2e::kinds::{HELM_REPOSITORY, MANAGED_PROVIDER, OCI_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Controllers, Platform, RealPlatform, Source, condition, eventually,
};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::NAME;

/// A running platform, and an operator that deploys ManagedProviders without kcp.
async fn with_platform<C: Controllers>(controllers: &C) -> Result<Stage<'_, C>> {
    let off = ["resource", "wait", "kubeconfig"]
        .map(|name| format!("--subroutines-managed-provider-{name}-enabled=false"));
    let launch = controllers.plane().operator().args(off);
    let mut stage = Stage::with_operator(controllers, Technology::Flux, launch).await?;
    stage.install().await?;
    Ok(stage)
}

impl<C: Controllers> Stage<'_, C> {
    /// Publishes the provider's charts: `web` in the registry, and `api` in the Helm repository.
    async fn publish_for_provider(&mut self, version: &str) -> Result<()> {
        let mut artifacts = self.artifacts("1.0.0", "1.0.0");
        artifacts.extend([
            Artifact::chart("web", Source::Oci, version),
            Artifact::chart("api", Source::Helm, version),
        ]);
        self.publish(&artifacts).await
    }

    /// Asks for both charts at `version`, with values that name the version too.
    async fn set_provider(&self, version: &str, api_version: &str) -> Result<()> {
        let url = async |kind, name| {
            let source = self.mesh.get(kind, name).await?;
            source["spec"]["url"].as_str().map(String::from).context("the source has no URL")
        };
        let registry = url(OCI_REPOSITORY, "oci").await?;
        let registry = registry.trim_start_matches("oci://").trim_end_matches("/oci");
        let values = json!({"greeting": version, "image": {"tag": version}});
        let web = json!({"registry": registry, "chart": "web", "version": version, "insecure": true, "values": values});
        let repository = url(HELM_REPOSITORY, "helm").await?;
        let api = json!({"type": "helm", "registry": repository, "chart": "api", "version": api_version, "values": values});
        let spec = json!({"platformMeshRef": {"name": NAME}, "runtimeDeployments": [{"flux": web}, {"flux": api}]});
        self.controllers
            .apply_object(&self.mesh.object(MANAGED_PROVIDER, "toys", json!({"spec": spec})))
            .await
            .map(drop)
    }

    /// Waits until the ManagedProvider has this condition with this status, and returns the condition.
    async fn provider_is(&self, type_: &str, status: &str) -> Result<Value> {
        eventually(&format!("the ManagedProvider has {type_}={status}"), || async {
            let provider = self.mesh.get(MANAGED_PROVIDER, "toys").await?;
            let found = condition(&provider, type_);
            let is_current = found["observedGeneration"] == provider["metadata"]["generation"];
            ensure!(is_current && found["status"] == status, "{:#}", provider["status"]);
            Ok(found.clone())
        })
        .await
    }
}

async fn a_chart_and_its_values_move_together(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    for (helm_revision, version) in (1..).zip(["1.0.0", "2.0.0", "3.0.0"]) {
        stage.publish_for_provider(version).await?;
        stage.set_provider(version, version).await?;
        stage.provider_is("Ready", "True").await?;
        for name in ["web", "api"] {
            let found = stage.installed(name).await?;
            assert_eq!(
                (&*found.chart, &*found.greeting, found.helm_revision),
                (version, version, helm_revision),
                "{name}"
            );
        }
    }
    // Each publication has also raised the platform's own version.
    eventually("the status has the last version", || async {
        let mesh = stage.mesh.get(PLATFORM_MESH, NAME).await?;
        ensure!(mesh["status"]["version"] == "0.4.0", "{:#}", mesh["status"]);
        Ok(())
    })
    .await?;
    stage.assert_settled().await
}

#[tokio::test]
async fn on_the_flux_stand_in_a_chart_and_its_values_move_together() -> Result<()> {
    let platform = Platform::start().await?;
    a_chart_and_its_values_move_together(&mut with_platform(&platform).await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_chart_and_its_values_move_together() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    a_chart_and_its_values_move_together(&mut with_platform(&platform).await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_missing_chart_version_is_a_failure_that_the_next_version_ends() -> Result<()>
{
    let platform = RealPlatform::with_flux().await?;
    let mut stage = with_platform(&platform).await?;
    stage.publish_for_provider("1.0.0").await?;
    stage.set_provider("8.8.8", "1.0.0").await?;
    let message = stage.provider_is("Stalled", "True").await?["message"].to_string();
    assert!(message.contains("OCIRepository") && message.contains("8.8.8"), "{message}");
    stage.set_provider("1.0.0", "9.9.9").await?;
    let message = stage.provider_is("Stalled", "True").await?["message"].to_string();
    assert!(
        message.contains("failed and is not retried") && message.contains("9.9.9"),
        "{message}"
    );
    stage.assert_silent().await?;

    stage.publish_for_provider("2.0.0").await?;
    stage.set_provider("2.0.0", "2.0.0").await?;
    stage.provider_is("Ready", "True").await?;
    assert_eq!(stage.installed("api").await?.chart, "2.0.0");
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_claim_that_a_providers_chart_drops_waits_for_approval() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = with_platform(&platform).await?;
    stage.publish_for_provider("1.0.0").await?;
    stage.set_provider("1.0.0", "1.0.0").await?;
    let set_objects = async |objects: Value| {
        let path = "/spec/runtimeDeployments/0/flux/values/objects";
        let patch = json!([{"op": "add", "path": path, "value": objects}]);
        platform.json_patch(MANAGED_PROVIDER, &stage.mesh.namespace, "toys", patch).await
    };
    set_objects(json!({"data": super::data::object(VOLUME_CLAIM, "data")})).await?;
    eventually("the claim exists", || stage.mesh.get(VOLUME_CLAIM, "data")).await?;
    platform
        .patch_status(VOLUME_CLAIM, &stage.mesh.namespace, "data", json!({"phase": "Bound"}))
        .await?;
    stage.provider_is("Ready", "True").await?;

    set_objects(json!({})).await?;
    let id = eventually("the deletion waits", || async {
        let message = stage.provider_is("Ready", "False").await?["message"].to_string();
        ensure!(message.contains("deletes PersistentVolumeClaim"), "{message}");
        Ok(message.rsplit('=').next().unwrap_or_default().trim_end_matches('"').to_owned())
    })
    .await?;
    assert!(stage.uid_of(VOLUME_CLAIM, "data").await?.is_some());
    let approval = json!({"core.platform-mesh.io/approve-plan": id});
    stage
        .mesh
        .patch(MANAGED_PROVIDER, "toys", json!({"metadata": {"annotations": approval}}))
        .await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    stage.provider_is("Ready", "True").await.map(drop)
}
