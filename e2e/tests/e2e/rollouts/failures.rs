//! Halts, rollbacks and retries.

use platform_mesh_e2e::kinds::{
    GIT_REPOSITORY, HELM_CHART, HELM_REPOSITORY, OCI_REPOSITORY, OCM_COMPONENT, RESOURCE,
};
use platform_mesh_e2e::{Content, Crds, Credentials, condition};

use super::*;
use crate::command_line::CommandLine;

#[tokio::test]
async fn a_timeout_halts_until_someone_retries() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({})).await?;
    platform.flux.queue("api");
    publish(&mesh, "2.0.0", "").await?;
    members(&mesh, "api=Moving db=Done other=Done web=Waiting").await?;
    mesh.patch_spec(json!({"rollout": {"timeout": "1s"}})).await?;
    mesh.condition("Stalled", "Stopped", "/api is not Ready after 1s").await?;

    mesh.patch_spec(json!({"rollout": {"timeout": null}})).await?;
    platform.flux.release("api");
    mesh.condition("Stalled", "Stopped", "is halted").await?;
    mesh.state("api", "Ready").await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(image_of(&mesh, "web").await?, "1.0.0");

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("retry").await?.code, 0);
    phase(&mesh, 2, "Complete").await?;
    assert!(cli.run("retry").await?.stdout.starts_with("Nothing of"));
    Ok(())
}

#[tokio::test]
async fn a_halt_outlasts_an_edit_and_a_fix_does_not_wait() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = start(&platform, json!({})).await?;
    publish(&mesh, "2.0.0", "api").await?;
    members(&mesh, "api=Failed db=Done other=Done web=Waiting").await?;

    mesh.patch_spec(values("other", json!({"replicas": 2}))).await?;
    mesh.value("other", "replicas", 2).await?;
    members(&mesh, "api=Failed db=Done other=Done web=Waiting").await?;

    mesh.patch_spec(json!({"rollout": {"soak": "1h"}})).await?;
    publish(&mesh, "2.0.1", "").await?;
    members(&mesh, "api=Soaking db=Soaking other=Soaking web=Waiting").await?;
    assert_eq!(image_of(&mesh, "web").await?, "1.0.0");

    mesh.patch_spec(json!({"rollout": null})).await?;
    mesh.value("web", "image/tag", "2.0.1").await?;
    mesh.ready().await.map(drop)
}

#[tokio::test]
async fn what_was_rolled_back_is_tried_again_only_on_request() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"onFailure": "Rollback"})).await?;
    publish(&mesh, "2.0.0", "web").await?;
    let back = phase(&mesh, 3, "RolledBack").await?;
    assert_eq!(
        [&back["status"]["rolledBackTo"], &back["status"]["version"]],
        [&json!(1), &json!("1.0.0")]
    );
    let there_and_back = ["db 2.0.0", "api 2.0.0", "api 1.0.0", "db 1.0.0"];
    assert_eq!(upgrades(&mesh).await?, there_and_back);
    mesh.condition("Stalled", "Stopped", "revision 2 has failed").await?;
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(mesh.revisions().await?, [1, 2, 3]);

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("plan -o json").await?.json()?["failedAsRevision"], 2);
    assert_eq!(cli.run("retry").await?.code, 0);
    phase(&mesh, 5, "RolledBack").await?;
    mesh.condition("Stalled", "Stopped", "revision 4 has failed").await?;
    assert_quiet(&platform, &mut operator).await?;

    publish(&mesh, "1.0.0", "").await?;
    assert_eq!(mesh.ready().await?["status"].get("rolledBackTo"), None);
    assert_eq!(upgrades(&mesh).await?, [there_and_back, there_and_back].concat());
    Ok(())
}

#[tokio::test]
async fn a_rollback_uninstalls_nothing_and_keeps_what_was_to_be_removed() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"onFailure": "Rollback"})).await?;
    let bad =
        json!({"pins": {"api-chart": {"version": "2.0.0"}, "api-image": {"version": "2.0.0"}}});
    publish(&mesh, "2.0.0", "api").await?;
    phase(&mesh, 3, "RolledBack").await?;
    publish(&mesh, "1.0.0", "").await?;
    mesh.ready().await?;

    let added = json!({"ociRepository": "registry.example.com/added", "version": "1.0.0"});
    let mut spec = json!({"approval": {"mode": "Manual"}, "values": {"other": {"enabled": false}, "added": {"enabled": true}}});
    spec["pins"] = bad["pins"].clone();
    spec["pins"]["added-chart"] = added;
    mesh.patch_spec(spec).await?;
    mesh.approve(&mesh.plan("uninstalls").await?).await?;
    phase(&mesh, 6, "RolledBack").await?;
    mesh.condition("Stalled", "Stopped", "revision 5 has failed").await?;
    for name in ["added", "api", "other"] {
        mesh.state(name, "Ready").await?;
    }
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(
        (image_of(&mesh, "api").await?, platform.flux.uninstalled()),
        ("1.0.0".into(), vec![])
    );
    Ok(())
}

#[tokio::test]
async fn a_rollback_that_fails_halts_and_a_retry_is_then_for_the_rollback() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"onFailure": "Rollback"})).await?;
    platform.flux.queue("api");
    publish(&mesh, "2.0.0", "").await?;
    members(&mesh, "api=Moving db=Done other=Done web=Waiting").await?;
    platform.flux.fail("api");
    phase(&mesh, 3, "Halted").await?;
    mesh.condition("WaitSubroutine", "Stopped", "failed and is not retried").await?;
    // The other components go back all the same.
    mesh.value("db", "image/tag", "1.0.0").await?;
    assert_eq!(mesh.get(PLATFORM_MESH, NAME).await?["status"].get("rolledBackTo"), None);

    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("retry").await?.code, 0);
    platform.flux.release("api");
    let back = phase(&mesh, 3, "RolledBack").await?;
    assert_eq!(condition(&back, "RolloutSubroutine")["status"], "True");
    assert_quiet(&platform, &mut operator).await?;
    assert_eq!(
        (image_of(&mesh, "db").await?, mesh.revisions().await?),
        ("1.0.0".into(), vec![1, 2, 3])
    );
    Ok(())
}

#[tokio::test]
async fn all_at_once_rolls_back_too_and_retry_needs_no_rollout() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = start(&platform, json!({"onFailure": "Rollback"})).await?;
    mesh.patch_spec(json!({"rollout": {"strategy": null}})).await?;
    publish(&mesh, "2.0.0", "other").await?;
    phase(&mesh, 3, "RolledBack").await?;

    mesh.patch_spec(json!({"rollout": null})).await?;
    publish(&mesh, "3.0.0", "other").await?;
    mesh.condition("Stalled", "Stopped", "/other failed and is not retried").await?;
    let cli = CommandLine::on(&platform, Credentials::Admin).await?;
    assert_eq!(cli.run("retry other").await?.code, 0);
    let token = mesh.get(PLATFORM_MESH, NAME).await?["status"]["lastHandledRetry"].take();
    mesh.until(HELM_RELEASE, "other", "/status/lastHandledReconcileAt", Some(token)).await?;
    cli.assert_refused("retry othr", "othr is not an enabled component").await
}

#[tokio::test]
async fn a_release_that_cannot_be_read_does_not_hold_the_others() -> Result<()> {
    let no_kustomizations = &[
        GIT_REPOSITORY,
        HELM_CHART,
        HELM_RELEASE,
        HELM_REPOSITORY,
        OCI_REPOSITORY,
        OCM_COMPONENT,
        RESOURCE,
    ];
    let platform = Platform::with_crds(Crds::Only(no_kustomizations)).await?;
    let (mesh, _operator) = start(&platform, json!({})).await?;
    let manifests = json!({"enabled": true, "name": "manifests", "ocmResourceName": "manifests", "kustomization": {"interval": "1m", "path": "manifests"}});
    let content = Content::Manifests { namespace: mesh.namespace.clone() };
    let mut all = artifacts("2.0.0", "");
    all.push(Artifact::new(&["manifests"], "manifests", "manifests", "2.0.0", content));
    platform.publish(&mesh.namespace, "2.0.0", &all).await?;
    mesh.patch_spec(json!({"infraValues": {"gatewayApi": manifests}})).await?;
    mesh.condition("HelmReleaseSubroutine", "Stopped", "Kustomization").await?;

    mesh.patch_spec(values("web", json!({"replicas": 2}))).await?;
    mesh.value("web", "replicas", 2).await.map(drop)
}
