//! Releases that are stuck in ways which only the real controllers show.

use std::time::Duration;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, POD};
use platform_mesh_e2e::{RealPlatform, Recorder, eventually, in_own_network};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::{service, values};

/// Installs the one service `db`, and returns a recording of the PlatformMesh.
async fn install(
    stage: &mut Stage<'_, RealPlatform>,
    entry: Value,
    timeout: &str,
) -> Result<Recorder> {
    stage.mesh.set_profile(json!({"components": {"deploymentTechnology": stage.technology.name(), "services": {"db": entry}}})).await?;
    stage.publish(&database_artifacts("1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.ready_at(1).await?;
    stage.mesh.patch_spec(json!({"rollout": {"strategy": "Ordered", "onFailure": "Rollback", "timeout": timeout}})).await?;
    Ok(stage.watch_status().await)
}

/// The rollback ends without a halt, and no status calls the platform rolled back before that.
async fn assert_goes_back(stage: &Stage<'_, RealPlatform>, statuses: &Recorder) -> Result<()> {
    stage.until_rollout("RolledBack").await?;
    let installed = stage.installed("db").await?;
    assert_eq!([installed.chart, installed.greeting], ["1.0.0", "hello"]);
    for mesh in statuses.versions().await?.iter().filter(|mesh| mesh["status"]["revision"] == 3) {
        let status = &mesh["status"];
        assert_ne!(status["rollout"]["phase"], "Halted", "{status:#}");
        let says_so =
            status["rolledBackTo"].is_number() || status["rollout"]["phase"] == "RolledBack";
        assert!(!says_so || component(mesh, "db")["state"] == "Ready", "{status:#}");
    }
    Ok(())
}

/// Ends the Pods of Helm tests after a while, as a kubelet would. Only version 1.0.0 passes.
async fn run_test_pods(platform: &RealPlatform, namespace: &str) -> Result<()> {
    loop {
        let pending = platform
            .list(POD, namespace)
            .await?
            .into_iter()
            .find(|pod| pod["status"]["phase"] == "Pending");
        tokio::time::sleep(Duration::from_secs(2)).await;
        if let Some(pod) = pending {
            let phase = if pod["spec"]["containers"][0]["image"] == "test:1.0.0" {
                "Succeeded"
            } else {
                "Failed"
            };
            let patch = json!({"phase": phase});
            // Helm may have deleted the Pod meanwhile.
            drop(platform.patch_status(POD, namespace, "db-test", patch).await);
        }
    }
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_rollback_finishes_behind_a_failed_helm_test() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let (mut entry, namespace) =
        (service(json!({"greeting": "hello", "withTest": true})), stage.mesh.namespace.clone());
    entry["overlay"] = json!({"HelmRelease": {"spec": {"test": {"enable": true}}}});
    let scenario = async {
        let statuses = install(&mut stage, entry, "5m").await?;
        stage.publish(&database_artifacts("2.0.0")).await?;
        assert_goes_back(&stage, &statuses).await?;
        stage.mesh.condition("Stalled", "Stopped", "TestFailed").await.map(drop)
    };
    tokio::select! {
        ended = scenario => ended,
        failed = run_test_pods(&platform, &namespace) => failed,
    }
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_rollback_finishes_behind_a_longer_helm_wait() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let mut entry = service(json!({"greeting": "hello"}));
    entry["overlay"] = json!({"HelmRelease": {"spec": {"timeout": "60s"}}});
    let statuses = install(&mut stage, entry, "20s").await?;
    stage.mesh.patch_spec(values("db", json!({"withClaim": true, "greeting": "never up"}))).await?;
    assert_goes_back(&stage, &statuses).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_argocd_a_rollback_ends_a_sync_that_waits_before_its_hook() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?;
        let mut stage = Stage::prepare(&platform, Technology::ArgoCd).await?;
        let statuses =
            install(&mut stage, service(json!({"greeting": "hello", "hookKey": "ran"})), "30s")
                .await?;
        stage
            .mesh
            .patch_spec(values("db", json!({"withClaim": true, "greeting": "never up"})))
            .await?;
        eventually("the sync waits for the workload", || async {
            let sync = stage.mesh.get(APPLICATION, "db").await?["status"]["operationState"].take();
            ensure!(
                sync["phase"] == "Running"
                    && sync["message"].to_string().contains("waiting for healthy"),
                "{sync:#}"
            );
            Ok(())
        })
        .await?;
        assert_goes_back(&stage, &statuses).await
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_argocd_an_application_that_differs_for_good_holds_no_later_wave() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?;
        let mut stage = Stage::prepare(&platform, Technology::ArgoCd).await?;
        stage
            .mesh
            .edit_profile(|all| {
                all["oci"]["values"]["withCrd"] = true.into();
                all["helm"]["syncWave"] = 5.into();
                all["git"]["dependsOn"] = json!([{"name": "oci"}]);
            })
            .await?;
        stage.install().await?;
        stage.mesh.condition("WaitSubroutine", "Complete", "some objects still differ").await?;
        stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
        stage.assert_silent().await
    })
    .await
}
