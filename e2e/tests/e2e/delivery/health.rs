//! Ready means installed, and only a failure of what runs makes a platform unready.

use anyhow::Result;
use platform_mesh_e2e::kinds::{
    HELM_CHART, HELM_RELEASE, OCI_REPOSITORY, OCM_COMPONENT, PLATFORM_MESH,
};
use platform_mesh_e2e::{Build, Controllers, Platform, RealPlatform, Recorder, Signal, condition};
use serde_json::{Value, json};

use super::stage::{
    COMPONENTS, MANIFESTS, SERVICES, Stage, Technology, assert_never_ready, component,
};
use crate::scene::NAME;

#[tokio::test]
async fn a_new_chart_is_not_ready_while_its_release_waits_for_a_worker() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    platform.flux.queue("*");
    stage.publish(&stage.artifacts("2.0.0", "1.0.0")).await?;

    for name in ["git", MANIFESTS, "oci"] {
        let waits = format!("/{name} is not ready: Flux has not applied the new revision yet");
        stage.mesh.condition("Ready", "Stopped", &waits).await?;
    }
    let release = stage.mesh.get(HELM_RELEASE, "oci").await?;
    assert_eq!(condition(&release, "Ready")["status"], "True");
    assert_eq!(stage.mesh.get(PLATFORM_MESH, NAME).await?["status"]["lastReadyRevision"], 1);

    platform.flux.release("*");
    stage.ready_at(2).await?;
    stage.assert_runs("2.0.0", "1.0.0", "hello").await
}

#[tokio::test]
async fn a_release_that_someone_suspended_is_ready_only_with_the_chart_that_it_has() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    stage.mesh.patch(HELM_RELEASE, "oci", json!({"spec": {"suspend": true}})).await?;
    stage.mesh.state("oci", "Paused").await?;
    stage.ready_at(1).await?;

    stage.publish(&stage.artifacts("2.0.0", "1.0.0")).await?;
    let mesh = stage.mesh.condition("Ready", "Suspended", "so its chart is not applied").await?;
    assert_eq!(mesh["status"]["lastReadyRevision"], 1);
    stage.mesh.patch(HELM_RELEASE, "oci", json!({"spec": {"suspend": null}})).await?;
    stage.ready_at(2).await.map(drop)
}

#[tokio::test]
async fn a_failed_revision_is_not_the_last_ready_one_with_wait_switched_off() -> Result<()> {
    let platform = Platform::start().await?;
    let launch = platform.operator().args(["--subroutines-wait-enabled=false"]);
    let mut stage = Stage::with_operator(&platform, Technology::Flux, launch).await?;
    stage.install().await?;
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(1.into())).await?;
    stage.publish(&stage.broken_charts("2.0.0", "1.0.0")).await?;
    assert_eq!(stage.all_failed().await?["status"]["lastReadyRevision"], 1);
    Ok(())
}

#[tokio::test]
async fn wait_does_not_take_the_ready_of_an_earlier_profile() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    let cli = stage.command_line().await?;

    stage.operator.signal(Signal::SIGSTOP)?;
    stage.mesh.edit_profile(|all| all["oci"]["values"]["greeting"] = "<a & b>".into()).await?;
    cli.assert_refused("status --wait --timeout 1s", "is not Ready after 1s").await?;
    stage.operator.signal(Signal::SIGCONT)?;
    assert_eq!(cli.run("status --wait").await?.code, 0);
    assert_eq!(stage.installed("oci").await?.greeting, "<a & b>");
    Ok(())
}

#[tokio::test]
async fn a_platform_is_not_stalled_while_ocm_brings_what_may_be_the_fix() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    platform.flux.fail("oci");
    stage.given_up(&["oci"]).await?;

    platform.ocm.hold("oci-chart");
    let mesh = stage.mesh.condition("Reconciling", "Stopped", "").await?;
    assert_eq!(
        (condition(&mesh, "Stalled"), &component(&mesh, "oci")["state"]),
        (&Value::Null, &json!("Failed"))
    );
    Ok(())
}

/// Fails unless every component has stayed Ready.
async fn assert_always_ready(statuses: &Recorder) -> Result<()> {
    for mesh in statuses.versions().await? {
        assert_eq!(condition(&mesh, "Ready")["status"], "True", "{mesh:#}");
        assert!(
            COMPONENTS.iter().all(|name| component(&mesh, name)["state"] == "Ready"),
            "{mesh:#}"
        );
    }
    Ok(())
}

async fn assert_warned(stage: &Stage<'_, impl Controllers>) -> Result<()> {
    stage.mesh.condition("WaitSubroutine", "Complete", "/oci stays as it was last applied").await?;
    stage.mesh.condition("OcmResourceSubroutine", "Complete", "no new versions arrive").await?;
    let run = stage.command_line().await?.run("status --wait").await?;
    assert!(run.code == 0 && run.stdout.contains("stays as it was last applied"), "{run:#?}");
    Ok(())
}

#[tokio::test]
async fn a_failed_poll_is_only_a_warning_on_the_stand_ins() -> Result<()> {
    let platform = Platform::start().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    let statuses = stage.watch_status().await;
    platform.flux.fail_source("oci");
    platform.ocm.fail("*");
    assert_warned(&stage).await?;
    assert_always_ready(&statuses).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_registry_that_is_down_is_only_a_warning_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    // Flux does not ask the registry for a digest that it has.
    stage.mesh.patch_spec(json!({"pinChartDigests": false})).await?;
    stage.ready_at(2).await?;
    let statuses = stage.watch_status().await;

    platform.servers.registry.stop();
    let poll = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}});
    stage.mesh.patch(OCI_REPOSITORY, "oci", poll).await?;
    // With a range, OCM has to list the versions.
    stage
        .mesh
        .patch(OCM_COMPONENT, "platform-mesh", json!({"spec": {"semver": ">=0.1.0"}}))
        .await?;
    assert_warned(&stage).await?;
    stage.assert_silent().await?;
    assert_always_ready(&statuses).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_chart_or_path_that_is_not_there_is_named_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install().await?;
    let slips = json!({
        "values": {"git": {"path": "nowhere"}, "helm": {"chart": "nothing"}},
        "infraValues": {"gatewayApi": {"kustomization": {"path": "nowhere"}}},
    });
    stage.mesh.patch_spec(slips).await?;
    stage.mesh.approve(&stage.mesh.plan("reinstalls").await?).await?;

    for (name, cause) in [("git", "nowhere"), ("helm", "nothing"), (MANIFESTS, "path not found")] {
        let message = stage.mesh.state(name, "Failed").await?["message"].to_string();
        assert!(message.contains(cause), "{message}");
    }
    stage.mesh.condition("Stalled", "Stopped", "HelmChart").await?;
    let run = stage.command_line().await?.run("status --wait").await?;
    assert!(run.code == 1 && run.stdout.contains("kubectl describe helmchart"), "{run:#?}");

    assert_eq!(stage.command_line().await?.run("retry helm").await?.code, 0);
    let token = stage.mesh.get(PLATFORM_MESH, NAME).await?["status"]["lastHandledRetry"].take();
    let chart = format!("{}-helm", stage.mesh.namespace);
    stage.mesh.until(HELM_CHART, &chart, "/status/lastHandledReconcileAt", Some(token)).await?;
    stage.mesh.state("helm", "Failed").await?;
    stage.assert_silent().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn twenty_failing_chart_upgrades_are_never_ready_on_real_flux() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    // The quicker the operator, the sooner it sees a release that Flux has not got to yet.
    let launch = platform.plane.operator().build(Build::Release);
    let mut stage = Stage::with_operator(&platform, Technology::Flux, launch).await?;
    stage.install().await?;
    let statuses = stage.watch_status().await;

    for round in 1..=20 {
        let (good, bad) = (2 * round - 1, 2 * round);
        stage.publish(&stage.broken_charts(&format!("2.{round}.0"), "1.0.0")).await?;
        stage.mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(bad.into())).await?;
        assert_eq!(stage.all_failed().await?["status"]["lastReadyRevision"], good);
        assert_never_ready(&statuses, bad, &COMPONENTS).await?;

        // Each round starts from releases that are Ready.
        stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
        stage.ready_at(bad + 1).await?;
        for (name, _) in SERVICES {
            assert_eq!(stage.installed(name).await?.chart, "1.0.0");
        }
    }
    Ok(())
}
