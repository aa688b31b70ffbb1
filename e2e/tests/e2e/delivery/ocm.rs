//! Resources that lag or fail.

use std::time::Duration;

use anyhow::Result;
use platform_mesh_api::RECONCILE_ANNOTATION;
use platform_mesh_e2e::kinds::{HELM_RELEASE, OCI_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{Platform, condition};
use serde_json::{Value, json};

use crate::scene::{MOMENT, Mesh, NAME, QUICK, assert_quiet, restart, services};

#[tokio::test]
async fn a_new_chart_waits_for_its_image_also_across_a_restart() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;

    let mark = platform.audit.mark();
    platform.ocm.hold("api-image");
    platform.ocm.set_version("*", "2.0.0");
    tokio::time::sleep(2 * MOMENT).await;
    restart(&mut operator, 1).await?;
    tokio::time::sleep(2 * MOMENT).await;
    platform.audit.assert_silent_since(mark).await?;

    platform.ocm.release("api-image");
    mesh.value("api", "image/tag", "2.0.0").await?;
    assert_eq!(mesh.get(OCI_REPOSITORY, "api").await?["spec"]["ref"]["tag"], "2.0.0");
    assert_eq!(mesh.revisions().await?, [1, 2]);
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_new_chart_waits_while_its_release_is_paused_on_the_old_image() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let pause = |value: Value| json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: value}}});

    mesh.patch(HELM_RELEASE, "api", pause("disabled".into())).await?;
    mesh.state("api", "Paused").await?;
    platform.ocm.set_version("*", "2.0.0");
    mesh.condition("Ready", "Suspended", "is not written while HelmRelease").await?;
    assert_eq!(mesh.get(OCI_REPOSITORY, "api").await?["spec"]["ref"]["tag"], "1.0.0");

    mesh.patch(HELM_RELEASE, "api", pause(Value::Null)).await?;
    mesh.value("api", "image/tag", "2.0.0").await?;
    assert_eq!(mesh.get(OCI_REPOSITORY, "api").await?["spec"]["ref"]["tag"], "2.0.0");
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn a_noisy_resource_holds_only_its_own_component_and_causes_no_writes() -> Result<()> {
    let platform = Platform::start().await?;
    // The noise is never quiet for this long.
    let _operator = platform.operator().args(["--settle-time=1s"]).start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api", "noisy"])).await?;

    let noise = async {
        for port in 40_000.. {
            platform
                .ocm
                .fail_with("noisy-image", &format!("read tcp 10.0.0.1:{port}: connection reset"));
            tokio::time::sleep(Duration::from_millis(100)).await;
            platform.ocm.hold("noisy-image");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    let scenario = async {
        mesh.condition("Ready", "Stopped", "connection reset").await?;
        platform.ocm.set_version("*", "2.0.0");
        mesh.value("api", "image/tag", "2.0.0").await?;
        mesh.edit_profile(|all| all["new"] = json!({"enabled": true})).await?;
        mesh.state("new", "Ready").await?;
        mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(3.into())).await?;

        assert_eq!(mesh.get(OCI_REPOSITORY, "noisy").await?["spec"]["ref"]["tag"], "1.0.0");
        platform.audit.assert_silent_for(3 * MOMENT).await?;
        let status = mesh.get(PLATFORM_MESH, NAME).await?;
        assert!(condition(&status, "Ready")["message"].to_string().contains("noisy-image"));
        Ok(())
    };
    tokio::select! {
        () = noise => unreachable!("the noise has no end"),
        result = scenario => result,
    }
}
