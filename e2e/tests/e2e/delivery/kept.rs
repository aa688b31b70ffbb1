//! A name that comes back after `removal: Keep`, which has left Helm's record behind. The stand-in for
//! Flux writes no such records.

use anyhow::Result;
use platform_mesh_e2e::kinds::{PLATFORM_MESH, SECRET};
use platform_mesh_e2e::{Artifact, RealPlatform, Source};
use serde_json::json;

use super::stage::*;
use crate::scene::NAME;

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_the_old_name_of_a_renamed_service_deletes_none_of_its_objects() -> Result<()>
{
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let before = stage.install_database(json!({"removal": "Keep"})).await?;
    let pg = like_db(json!({"values": {"fullnameOverride": "db"}}));
    stage.mesh.patch_spec(json!({"values": {"db": {"enabled": false}, "pg": pg}})).await?;
    stage.mesh.approve(&stage.mesh.plan("leaves the old workloads running").await?).await?;
    stage.ready_at(2).await?;

    let again = json!({"enabled": true, "values": {"fullnameOverride": "second"}});
    stage.mesh.patch_spec(json!({"values": {"db": again}})).await?;
    let message = stage.mesh.state("db", "Contested").await?["message"].to_string();
    assert!(message.contains("the Helm release pg has taken over"), "{message}");
    let plan = stage.command_line().await?.run("plan").await?;
    assert!(plan.stdout.contains("has taken over"), "{plan:#?}");

    stage.mesh.delete(SECRET, "sh.helm.release.v1.db.v1").await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_another_chart_under_a_kept_name_waits() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let before = stage.install_database(json!({"removal": "Keep"})).await?;
    stage.mesh.patch_spec(json!({"values": {"db": {"enabled": false}}})).await?;
    stage.mesh.approve(&stage.mesh.plan("without an uninstall").await?).await?;
    stage.ready_at(2).await?;

    stage.publish(&[Artifact::chart("cache", Source::Oci, "1.0.0")]).await?;
    let cache =
        json!({"enabled": true, "referencePath": [{"name": "cache"}], "imageResources": []});
    stage.mesh.patch_spec(json!({"values": {"db": cache}})).await?;
    stage.mesh.plan("its chart changes from db to cache").await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_new_platform_mesh_goes_on_with_what_a_teardown_has_kept() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let before = stage.install_database(json!({"removal": "Keep"})).await?;
    stage.mesh.patch_spec(json!({"deletionPolicy": "Delete"})).await?;
    stage.mesh.ready().await?;
    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;

    stage.mesh.set_spec(json!({})).await?;
    stage.ready_at(1).await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}
