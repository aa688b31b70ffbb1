//! A chart, its images and its values move together, also without `spec.rollout`.

use platform_mesh_e2e::condition;
use platform_mesh_e2e::kinds::*;

use super::*;
use crate::backup::{Managers, restore};

#[tokio::test]
async fn a_release_is_suspended_until_its_chart_is_there_also_across_a_restore() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    platform.flux.fail_source("api");
    platform.ocm.set_version("*", "2.0.0");
    mesh.condition("WaitSubroutine", "Stopped", "PullFailed").await?;
    let held = mesh.get(HELM_RELEASE, "api").await?;
    assert_eq!(
        (&held["spec"]["suspend"], image_of(&mesh, "api").await?),
        (&true.into(), "1.0.0".into())
    );

    operator.kill();
    mesh.delete(HELM_RELEASE, "api").await?;
    restore(&platform, &held, Managers::Replaced).await?;
    operator.restart().await?;
    platform.flux.release("api");
    mesh.value("api", "image/tag", "2.0.0").await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_source_waits_for_a_release_that_someone_has_suspended() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"suspend": true}})).await?;
    platform.ocm.set_version("*", "2.0.0");
    mesh.condition("OciChartSubroutine", "Suspended", "is not written while").await?;

    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"suspend": null}})).await?;
    mesh.value("api", "image/tag", "2.0.0").await?;
    mesh.ready().await?;
    let history = platform.history(&mesh.namespace).await?;
    assert_eq!(
        Vec::from_iter(history.iter().map(|(_, it)| [&*it.chart, &it.image])),
        [["1.0.0"; 2], ["2.0.0"; 2]]
    );
    Ok(())
}

#[tokio::test]
async fn an_edit_goes_with_a_version_that_is_settling_and_other_edits_do_not_wait() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(["--settle-time=15s"]).start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "web"])).await?;
    platform.ocm.set_version("api-chart", "2.0.0");
    mesh.until(RESOURCE, "api-chart", "/status/resource/version", Some("2.0.0".into())).await?;
    tokio::time::sleep(MOMENT).await;

    let greet = json!({"values": {"greeting": "new"}});
    mesh.patch_spec(json!({"values": {"api": greet, "web": greet}})).await?;
    mesh.value("web", "greeting", "new").await?;
    mesh.condition("PlanSubroutine", "Stopped", "/api goes with the new version").await?;
    mesh.ready().await?;
    let history = platform.history(&mesh.namespace).await?;
    let of_api =
        history.iter().filter(|(name, _)| name == "api").map(|(_, it)| [&*it.chart, &it.greeting]);
    assert_eq!(Vec::from_iter(of_api), [["1.0.0", ""], ["2.0.0", "new"]]);
    Ok(())
}

#[tokio::test]
async fn a_platform_is_not_stalled_while_the_fix_waits_for_its_index() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().args(QUICK).start().await?;
    let mut profile = services(&["api"]);
    profile["components"]["services"]["api"]["helmRepo"] = true.into();
    let mesh = Mesh::prepare(&platform, profile).await?;
    let publish = async |version, is_broken| {
        let chart = Artifact { is_broken, ..Artifact::chart("api", Source::Helm, version) };
        platform.publish(&mesh.namespace, version, &[chart, Artifact::image("api", version)]).await
    };
    publish("1.0.0", false).await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    publish("2.0.0", true).await?;
    mesh.condition("Stalled", "Stopped", "failed and is not retried").await?;

    platform.flux.queue_source("api");
    mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    mesh.condition("HelmReleaseSubroutine", "Stopped", "once Flux has fetched the index").await?;
    assert!(condition(&mesh.get(PLATFORM_MESH, NAME).await?, "Stalled").is_null());
    assert_eq!(image_of(&mesh, "api").await?, "2.0.0");

    platform.flux.release("api");
    mesh.ready().await?;
    assert_eq!(image_of(&mesh, "api").await?, "1.0.0");
    Ok(())
}
