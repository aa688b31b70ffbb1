//! Installs that fail on top of a claim and a workload that were there before.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{DEPLOYMENT, HELM_RELEASE, PLATFORM_MESH, VOLUME_CLAIM};
use platform_mesh_e2e::{
    Controllers, Platform, RealPlatform, condition, eventually, in_own_network,
};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::NAME;

on_both! {
    a_restore_waits_for_a_late_namespace: Flux;
    forbid_wins_over_the_users_retries: Flux;
    the_users_retries_still_uninstall: Flux;
    a_rename_that_fails_keeps_the_claim: Flux;
}

impl<C: Controllers> Stage<'_, C> {
    /// Leaves what `docs/backup.md` restores: the workloads, and neither the release nor Helm's
    /// records. The operator then starts with this edit of the PlatformMesh.
    async fn restore_with(&mut self, settings_of_db: Value) -> Result<()> {
        self.operator.terminate().await?;
        self.mesh.patch(HELM_RELEASE, "db", json!({"spec": {"suspend": true}})).await?;
        self.mesh.delete(HELM_RELEASE, "db").await?;
        self.mesh.gone(HELM_RELEASE, "db").await?;
        self.controllers.lose_helm_records(&self.mesh.namespace).await?;
        self.mesh.patch_spec(json!({"values": {"db": settings_of_db}})).await?;
        self.operator.restart().await
    }

    /// Waits until Flux has retried the failed install of this release.
    async fn retried(&self, name: &str) -> Result<()> {
        eventually("the install was retried", || async {
            let status = self.mesh.get(HELM_RELEASE, name).await?["status"].take();
            let count = |key: &str| status[key].as_i64().unwrap_or_default();
            ensure!(count("upgradeFailures") > 0 || count("installFailures") > 1, "{status}");
            Ok(())
        })
        .await
    }

    fn late_namespace(&self) -> Value {
        json!({"values": {"alsoIn": format!("{}-other", self.mesh.namespace)}})
    }
}

async fn a_restore_waits_for_a_late_namespace(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let before = stage.install_database(json!({})).await?;
    stage.restore_with(stage.late_namespace()).await?;
    stage.failed_with("db", "not found").await?;
    stage.retried("db").await?;
    stage.failed_with("db", "not found").await?;
    assert_eq!(condition(&stage.mesh.get(PLATFORM_MESH, NAME).await?, "Stalled"), &Value::Null);

    stage.mesh.second_namespace().await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.id_of("db").await?, Some(before.clone()));
    stage.assert_settled().await?;

    // The release has run now, so Helm rolls a failed upgrade back, and Flux gives up.
    let broken = json!({"values": {"alsoIn": "missing", "greeting": "welcome"}});
    stage.mesh.patch_spec(json!({"values": {"db": broken}})).await?;
    stage.given_up(&["db"]).await?;
    assert_eq!(stage.installed("db").await?.greeting, "hello");
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

/// Returns the installation ids from before the restore and after the retry.
async fn restore_with_retries(
    stage: &mut Stage<'_, impl Controllers>,
    removal: &str,
) -> Result<[Option<String>; 2]> {
    let settings = json!({"removal": removal, "install": {"remediation": {"retries": 5}}});
    let before = stage.install_database(settings).await?;
    stage.restore_with(stage.late_namespace()).await?;
    stage.retried("db").await?;
    Ok([Some(before), stage.id_of("db").await?])
}

async fn forbid_wins_over_the_users_retries(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let [before, after] = restore_with_retries(stage, "Forbid").await?;
    assert_eq!(after, before);
    Ok(())
}

/// This shows what the default prevents.
async fn the_users_retries_still_uninstall(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let [before, after] = restore_with_retries(stage, "Uninstall").await?;
    assert_ne!(after, before);
    let mesh = stage.mesh.get(PLATFORM_MESH, NAME).await?;
    let warning = condition(&mesh, "ProfileSubroutine")["message"].to_string();
    assert!(warning.contains("when an install fails"), "{warning}");
    Ok(())
}

async fn a_rename_that_fails_keeps_the_claim(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let before = stage.install_database(json!({"removal": "Keep"})).await?;
    let mut renamed = like_db(stage.late_namespace());
    renamed["values"]["fullnameOverride"] = "db".into();
    renamed["removal"] = "Forbid".into();
    stage.mesh.patch_spec(json!({"values": {"db": {"enabled": false}, "pg": renamed}})).await?;
    stage.mesh.approve(&stage.mesh.plan("leaves the old workloads running").await?).await?;
    stage.failed_with("pg", "not found").await?;
    stage.retried("pg").await?;
    assert_eq!(stage.id_of("db").await?, Some(before.clone()));

    stage.mesh.second_namespace().await?;
    stage.mesh.ready().await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_restored_pod_that_misses_the_timeout_keeps_its_claim() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let before = stage.install_database(json!({"removal": "Forbid"})).await?;
    let waits = json!({"disableWait": false});
    let spec = json!({"timeout": "3s", "install": waits, "upgrade": waits});
    stage.restore_with(json!({"overlay": {"HelmRelease": {"spec": spec}}})).await?;
    stage.failed_with("db", "timeout").await?;
    stage.retried("db").await?;

    let namespace = &stage.mesh.namespace;
    let generation = stage.mesh.get(DEPLOYMENT, "db").await?["metadata"]["generation"].take();
    let running = json!({
        "observedGeneration": generation,
        "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        "conditions": [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ],
    });
    platform.patch_status(DEPLOYMENT, namespace, "db", running).await?;
    platform.patch_status(VOLUME_CLAIM, namespace, "db", json!({"phase": "Bound"})).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_restore_takes_a_claim_that_lacks_helms_annotations() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    let before = stage.install_database(json!({"removal": "Keep"})).await?;
    let bare = json!({"metadata": {"annotations": null, "labels": null}});
    stage.mesh.patch(VOLUME_CLAIM, "db", bare).await?;
    // The server records the time of a creation in whole seconds.
    stage.assert_silent().await?;
    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.restore_with(json!({"values": {"greeting": "restored"}})).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

/// Helm has neither a record of the objects that Argo CD has made, nor its annotations on them.
async fn a_move_to_flux_that_fails(controllers: &impl Controllers) -> Result<()> {
    let stage = &mut Stage::prepare(controllers, Technology::ArgoCd).await?;
    stage.install().await?;
    let before = stage.id_of("oci").await?;
    let mut profile = stage.mesh.profile.clone();
    profile["components"]["deploymentTechnology"] = Technology::Flux.name().into();
    json_patch::merge(&mut profile["components"]["services"]["oci"], &stage.late_namespace());
    stage.mesh.set_profile(profile).await?;
    let plan = eventually("the three services move", || async {
        let plan = stage.mesh.plan("without an uninstall").await?;
        ensure!(plan["impacts"][2].is_object(), "{plan:#}");
        Ok(plan)
    })
    .await?;
    stage.mesh.approve(&plan).await?;
    stage.failed_with("oci", "not found").await?;
    stage.retried("oci").await?;

    stage.mesh.second_namespace().await?;
    stage.mesh.ready().await?;
    assert_eq!(stage.id_of("oci").await?, before);
    stage.assert_settled().await
}

#[tokio::test]
async fn a_move_to_flux_that_fails_keeps_the_workloads_on_the_stand_ins() -> Result<()> {
    a_move_to_flux_that_fails(&Platform::start().await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_move_to_flux_that_fails_keeps_the_workloads_on_real_argocd_and_flux() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?.and_flux().await?;
        a_move_to_flux_that_fails(&platform).await
    })
    .await
}
