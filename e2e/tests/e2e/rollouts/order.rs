//! Whose turn it is.

use platform_mesh_e2e::kinds::*;

use super::*;
use crate::backup::{Managers, restore};

#[tokio::test]
async fn a_waiting_component_keeps_what_it_had_and_a_removal_comes_last() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({})).await?;
    platform.flux.queue("db");
    publish(&mesh, "2.0.0", "").await?;
    let status =
        members(&mesh, "api=Waiting db=Moving other=Done web=Waiting").await?["status"].take();
    assert_eq!(
        (&status["readyComponents"], &status["components"][0]["version"]),
        (&"1/4".into(), &"1.0.0".into())
    );

    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"values": {"image": {"tag": "drift"}}}}))
        .await?;
    mesh.value("api", "image/tag", "1.0.0").await?;
    mesh.delete(OCI_REPOSITORY, "web").await?;
    mesh.until(OCI_REPOSITORY, "web", "/spec/ref/tag", Some("1.0.0".into())).await?;

    mesh.patch_spec(json!({"values": {"other": {"enabled": false}}})).await?;
    mesh.approve(&mesh.plan("uninstalls").await?).await?;
    mesh.condition("PruneSubroutine", "Stopped", "other is deleted after the rollout").await?;
    assert_quiet(&platform, &mut operator).await?;
    assert!(platform.flux.uninstalled().is_empty());

    platform.flux.release("db");
    phase(&mesh, 3, "Complete").await?;
    mesh.gone(HELM_RELEASE, "other").await?;
    mesh.ready().await?;
    assert!(
        upgrades(&mesh).await?.ends_with(&["db 2.0.0", "api 2.0.0", "web 2.0.0"].map(String::from))
    );
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn a_soak_holds_dependants_and_later_waves_but_no_rollback() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = start(&platform, json!({"soak": "1h"})).await?;
    mesh.patch_spec(json!({"values": {"other": {"wave": 1}}})).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(2.into())).await?;
    publish(&mesh, "2.0.0", "").await?;
    let soaking = members(&mesh, "api=Waiting db=Soaking other=Waiting web=Waiting").await?;
    assert_eq!(
        soaking["status"]["components"][2]["message"],
        "the component waits for db, of an earlier wave"
    );

    mesh.patch_spec(json!({"rollout": {"soak": "1s"}})).await?;
    phase(&mesh, 3, "Complete").await?;
    mesh.ready().await?;
    mesh.patch_spec(json!({"rollout": {"soak": "1h"}, "rollbackTo": 2})).await?;
    phase(&mesh, 4, "RolledBack").await?;
    let there_and_back =
        ["db 2.0.0", "api 2.0.0", "web 2.0.0", "web 1.0.0", "api 1.0.0", "db 1.0.0"];
    assert_eq!(upgrades(&mesh).await?, there_and_back);
    assert_eq!(mesh.ready().await?["status"]["rolledBackTo"], 2);
    Ok(())
}

#[tokio::test]
async fn a_suspension_a_pause_and_a_bad_setting_hold_the_rollout_without_failing_it() -> Result<()>
{
    let platform = Platform::start().await?;
    let (mesh, operator) = start(&platform, json!({"soak": "1h"})).await?;
    let pause = |value: Value| json!({"metadata": {"annotations": {"core.platform-mesh.io/reconcile": value}}});
    mesh.patch(HELM_RELEASE, "web", pause("disabled".into())).await?;
    publish(&mesh, "2.0.0", "").await?;
    members(&mesh, "api=Waiting db=Soaking other=Soaking web=Waiting").await?;

    gauge(&operator, "rollout_active", &[], Some(1.0)).await?;

    mesh.patch_spec(json!({"rollout": {"soak": "soon"}})).await?;
    mesh.condition("RolloutSubroutine", "InvalidInput", "spec.rollout.soak: must be a duration")
        .await?;
    mesh.patch_spec(json!({"rollout": {"soak": null}, "suspend": true})).await?;
    mesh.condition("RolloutSubroutine", "Suspended", "waits for spec.suspend").await?;
    assert_eq!(image_of(&mesh, "api").await?, "1.0.0");

    mesh.patch_spec(json!({"suspend": null})).await?;
    members(&mesh, "api=Done db=Done other=Done web=Waiting").await?;
    gauge(&operator, "rollout_active", &[], Some(0.0)).await?;
    mesh.patch(HELM_RELEASE, "web", pause(Value::Null)).await?;
    phase(&mesh, 2, "Complete").await.map(drop)
}

#[tokio::test]
async fn a_restore_in_the_middle_neither_takes_a_component_back_nor_lets_one_through() -> Result<()>
{
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"soak": "1h"})).await?;
    publish(&mesh, "2.0.0", "").await?;
    members(&mesh, "api=Waiting db=Soaking other=Soaking web=Waiting").await?;
    operator.kill();

    let backup = [mesh.backup(SECRET).await?, mesh.backup(PLATFORM_MESH).await?].concat();
    for (kind, name) in [
        (PLATFORM_MESH, NAME),
        (SECRET, "mesh-revision-2"),
        (SECRET, "mesh-revision-progress"),
        (HELM_RELEASE, "db"),
        (HELM_RELEASE, "api"),
    ] {
        mesh.delete(kind, name).await?;
        mesh.gone(kind, name).await?;
    }
    for object in &backup {
        restore(&platform, object, Managers::Replaced).await?;
    }
    operator.restart().await?;
    members(&mesh, "api=Waiting db=Soaking other=Soaking web=Waiting").await?;
    assert_eq!([image_of(&mesh, "db").await?, image_of(&mesh, "api").await?], ["2.0.0", "1.0.0"]);
    Ok(())
}
