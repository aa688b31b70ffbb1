//! A service whose Helm release or workloads belong to someone else.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::Credentials;
use platform_mesh_e2e::kinds::{
    CONFIG_MAP, GIT_REPOSITORY, HELM_RELEASE, KUSTOMIZATION, SECRET, VOLUME_CLAIM,
};
use platform_mesh_e2e::{Artifact, Controllers, RealPlatform, Source, condition, eventually};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::values;

on_both! {
    a_helm_install_keeps_its_name: Flux, ArgoCd;
    another_helm_release_keeps_its_workloads_until_it_is_adopted: Flux;
    two_services_do_not_share_a_helm_release: Flux;
    another_releases_object_is_not_taken: Flux;
    neither_a_retry_nor_an_upgrade_takes_it: Flux;
    the_annotation_wins_over_a_users_own_disable_take_ownership: Flux;
    a_helm_install_since_the_plan_keeps_its_name: Flux;
    another_chart_under_a_kept_name_waits: ArgoCd;
}

fn adopt() -> Value {
    json!({"metadata": {"annotations": {"core.platform-mesh.io/adopt": "true"}}})
}

impl<C: Controllers> Stage<'_, C> {
    /// Waits until the component is Contested, and checks that the status and `plan` name `owner`.
    async fn contested_by(&self, name: &str, owner: &str) -> Result<()> {
        let entry = self.mesh.state(name, "Contested").await?;
        ensure!(entry["message"].to_string().contains(owner), "{entry}");
        let run = self.command_line().await?.run("plan").await?;
        ensure!(format!("{}{}", run.stdout, run.stderr).contains(owner), "{run:#?}");
        Ok(())
    }

    /// Installs another chart by hand, and returns its ConfigMap `their-data`.
    async fn helm_install(&self, name: &str) -> Result<Value> {
        self.command_line().await?.helm_install(&self.mesh.namespace, name).await?;
        self.mesh.get(CONFIG_MAP, "their-data").await
    }

    /// A HelmRelease `pg` in `namespace` that someone has written, with the chart of `db`.
    fn their_release(&self, namespace: &str) -> Value {
        let no_wait = json!({"disableWait": true});
        json!({
            "apiVersion": HELM_RELEASE.api_version, "kind": HELM_RELEASE.kind,
            "metadata": {"namespace": namespace, "name": "pg"},
            "spec": {
                "interval": "10m", "install": no_wait, "upgrade": no_wait, "uninstall": no_wait,
                "chartRef": {"kind": "OCIRepository", "namespace": self.mesh.namespace, "name": "db"},
                "values": {"withClaim": true, "greeting": "theirs", "image": {"tag": "1.0.0"}},
            },
        })
    }

    /// Waits until `pg` runs in `namespace` with this greeting, and returns its installation id.
    async fn pg_runs(&self, namespace: &str, greeting: &str) -> Result<Option<String>> {
        eventually(&format!("pg says {greeting}"), || async {
            let installed = self.controllers.installed(namespace, "pg").await?;
            ensure!(installed.as_ref().is_some_and(|it| it.greeting == greeting), "{installed:?}");
            for release in self.controllers.list(HELM_RELEASE, namespace).await? {
                ensure!(condition(&release, "Ready")["status"] == "True", "{release}");
            }
            self.controllers.installation_id(namespace, "pg").await
        })
        .await
    }
}

async fn a_helm_install_keeps_its_name(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let theirs = stage.helm_install("oci").await?;
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.contested_by("oci", "a `helm install`").await?;
    for other in ["git", "helm", MANIFESTS] {
        stage.mesh.state(other, "Ready").await?;
    }
    stage.assert_settled().await?;
    assert_eq!(stage.id_of("oci").await?, None);

    // Helm would delete the objects that the new chart lacks, so adopting is a reinstall.
    stage.mesh.patch(SECRET, "sh.helm.release.v1.oci.v1", adopt()).await?;
    let plan = stage.mesh.plan("its chart changes from other to oci").await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    stage.mesh.approve(&plan).await?;
    stage.ready_at(2).await.map(drop)
}

async fn another_helm_release_keeps_its_workloads_until_it_is_adopted(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    adopt_their_release(stage, None).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_an_owner_that_comes_through_a_kubeconfig_is_found() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let kubeconfig = std::fs::read_to_string(platform.plane().kubeconfig(Credentials::Admin)?)?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    adopt_their_release(&mut stage, Some(kubeconfig)).await
}

/// With a `kubeconfig`, their release reaches the cluster as if it were another.
async fn adopt_their_release(
    stage: &mut Stage<'_, impl Controllers>,
    kubeconfig: Option<String>,
) -> Result<()> {
    stage.install_database(json!({})).await?;
    let (cluster, data) = (stage.controllers, stage.mesh.second_namespace().await?);
    let mut theirs = stage.their_release(&data);
    if let Some(kubeconfig) = kubeconfig {
        let metadata = json!({"namespace": data, "name": "cluster"});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}});
        cluster.apply_object(&secret).await?;
        theirs["spec"]["kubeConfig"] = json!({"secretRef": {"name": "cluster"}});
    }
    cluster.apply_object(&theirs).await?;
    let before = stage.pg_runs(&data, "theirs").await?;

    let ours = like_db(json!({"targetNamespace": data}));
    stage.mesh.patch_spec(json!({"values": {"pg": ours}})).await?;
    stage.contested_by("pg", &format!("belongs to HelmRelease {data}/pg")).await?;
    stage.assert_settled().await?;
    assert_eq!(stage.mesh.find(HELM_RELEASE, "pg").await?, None);

    cluster.patch(HELM_RELEASE, &data, "pg", adopt()).await?;
    stage.ready_at(2).await?;
    cluster.delete(HELM_RELEASE, &data, "pg").await?;
    eventually("their release is gone", || async {
        ensure!(cluster.find(HELM_RELEASE, &data, "pg").await?.is_none());
        Ok(())
    })
    .await?;
    assert_eq!(stage.pg_runs(&data, "hello").await?, before);
    stage.assert_settled().await
}

async fn two_services_do_not_share_a_helm_release(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let before = stage.install_database(json!({})).await?;
    let twin = like_db(json!({"overlay": {"HelmRelease": {"spec": {"releaseName": "db"}}}}));
    stage.mesh.patch_spec(json!({"values": {"a-twin": twin}})).await?;
    stage.contested_by("a-twin", &format!("the component {}/db", stage.mesh.namespace)).await?;
    stage.mesh.patch_spec(json!({"values": null})).await?;
    stage.ready_at(1).await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

async fn another_releases_object_is_not_taken(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let before = stage.install_database(json!({})).await?;
    let twin = like_db(json!({"values": {"fullnameOverride": "db", "greeting": "welcome"}}));
    stage.mesh.patch_spec(json!({"values": {"twin": twin}})).await?;
    let entry = stage.mesh.state("twin", "Contested").await?;
    assert!(entry["message"].to_string().contains("belongs to the Helm release db"), "{entry}");
    stage.assert_silent().await?;

    stage.mesh.patch_spec(json!({"values": null})).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan uninstalls").await?).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.installed("db").await?.greeting, "hello");
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

async fn neither_a_retry_nor_an_upgrade_takes_it(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let before = stage.install_database(json!({})).await?;
    let (running, failing) =
        (like_db(json!({})), like_db(json!({"values": {"alsoIn": "missing"}})));
    stage.mesh.patch_spec(json!({"values": {"running": running, "failing": failing}})).await?;
    stage.mesh.state("running", "Ready").await?;
    stage.failed_with("failing", "not found").await?;

    let grab = json!({"values": {"fullnameOverride": "db", "alsoIn": "missing"}});
    stage.mesh.patch_spec(json!({"values": {"running": grab, "failing": grab}})).await?;
    for name in ["running", "failing"] {
        let entry = stage.mesh.state(name, "Contested").await?;
        assert!(entry["message"].to_string().contains("belongs to the Helm release db"), "{entry}");
    }
    stage.assert_silent().await?;
    assert_eq!(stage.id_of("db").await?, Some(before));
    Ok(())
}

async fn the_annotation_wins_over_a_users_own_disable_take_ownership(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let strict = json!({"disableTakeOwnership": true});
    let overlay = json!({"HelmRelease": {"spec": {"install": strict, "upgrade": strict}}});
    stage.install_database(json!({"removal": "Keep", "values": {"withClaim": false}})).await?;
    let values = json!({"fullnameOverride": "db", "withClaim": false});
    let pg = like_db(json!({"overlay": overlay, "values": values}));
    stage.mesh.patch_spec(json!({"values": {"db": {"enabled": false}, "pg": pg}})).await?;
    stage.mesh.approve(&stage.mesh.plan("leaves the old workloads running").await?).await?;
    stage.mesh.state("pg", "Contested").await?;

    let adopt = json!({"core.platform-mesh.io/adopt-object": "ConfigMap/db"});
    stage.mesh.patch(HELM_RELEASE, "pg", json!({"metadata": {"annotations": adopt}})).await?;
    stage.ready_at(2).await.map(drop)
}

/// `kept.rs` has the same for Flux, where Helm's record tells.
async fn another_chart_under_a_kept_name_waits(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    let before = stage.id_of("oci").await?;
    stage
        .mesh
        .patch_spec(json!({"values": {"oci": {"enabled": false, "removal": "Keep"}}}))
        .await?;
    stage.mesh.approve(&stage.mesh.plan("without an uninstall").await?).await?;
    stage.ready_at(2).await?;

    let mut artifacts = stage.artifacts("1.0.0", "1.0.0");
    artifacts.push(Artifact::chart("cache", Source::Oci, "1.0.0"));
    stage.publish(&artifacts).await?;
    let cache =
        json!({"enabled": true, "referencePath": [{"name": "cache"}], "imageResources": []});
    stage.mesh.patch_spec(json!({"values": {"oci": cache}})).await?;
    stage.mesh.plan("its chart changes from oci to cache").await?;
    assert_eq!(stage.id_of("oci").await?, before);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_name_that_was_uninstalled_is_no_longer_the_platforms() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({"values": {"withClaim": false}})).await?;
    stage.mesh.patch_spec(json!({"values": {"db": {"enabled": false}}})).await?;
    stage.mesh.approve(&stage.mesh.plan("uninstalls").await?).await?;
    stage.ready_at(2).await?;
    let theirs = stage.helm_install("db").await?;

    let pg = like_db(json!({"values": {"fullnameOverride": "their-data"}}));
    stage.mesh.patch_spec(json!({"values": {"pg": pg}})).await?;
    stage.mesh.state("pg", "Contested").await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    Ok(())
}

async fn a_helm_install_since_the_plan_keeps_its_name(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install_database(json!({})).await?;
    stage.operator.terminate().await?;
    stage.mesh.delete(HELM_RELEASE, "db").await?;
    stage.mesh.gone(HELM_RELEASE, "db").await?;
    let theirs = stage.helm_install("db").await?;
    stage.operator.restart().await?;
    let entry = stage.mesh.state("db", "Contested").await?;
    assert!(entry["message"].to_string().contains("a `helm install`"), "{entry}");
    stage.assert_silent().await?;
    assert_eq!(stage.mesh.get(CONFIG_MAP, "their-data").await?, theirs);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_claim_made_by_hand_is_taken_on_request_and_outlasts_failed_upgrades()
-> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({"values": {"withClaim": false}})).await?;
    let size = json!({"requests": {"storage": "1Gi"}});
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": size}});
    platform.apply_object(&stage.mesh.object(VOLUME_CLAIM, "db", claim)).await?;
    let before = stage.id_of("db").await?.context("db is not installed")?;

    stage.mesh.patch_spec(values("db", json!({"withClaim": true, "alsoIn": "missing"}))).await?;
    let message = stage.mesh.state("db", "Contested").await?["message"].to_string();
    let (key, value) = ("core.platform-mesh.io/adopt-object", "PersistentVolumeClaim/db");
    assert!(message.contains(&format!("{key}={value}")), "{message}");
    stage
        .mesh
        .patch(HELM_RELEASE, "db", json!({"metadata": {"annotations": {key: value}}}))
        .await?;
    stage.failed_with("db", "not found").await?;
    stage.mesh.patch_spec(values("db", json!({"alsoIn": "absent"}))).await?;
    eventually("the next upgrade has failed too", || async {
        let release = stage.mesh.get(HELM_RELEASE, "db").await?;
        ensure!(condition(&release, "Ready")["message"].to_string().contains("absent"));
        Ok(())
    })
    .await?;

    stage.mesh.patch_spec(values("db", json!({"alsoIn": null}))).await?;
    stage.ready_at(4).await?;
    stage.mesh.until(HELM_RELEASE, "db", "/spec/upgrade/strategy", None).await?;
    assert!(stage.id_of("db").await?.is_some_and(|ids| ids.starts_with(&before)));
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_forbid_wins_over_the_former_owners_uninstall() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({})).await?;
    let mut release = stage.their_release(&stage.mesh.namespace);
    release["spec"]["upgrade"]["remediation"] = json!({"retries": 3, "strategy": "uninstall"});
    json_patch::merge(&mut release, &adopt());
    platform.apply_object(&release).await?;
    let before = stage.pg_runs(&stage.mesh.namespace, "theirs").await?;

    stage.mesh.patch_spec(json!({"values": {"pg": like_db(json!({"removal": "Forbid"}))}})).await?;
    stage.ready_at(2).await?;
    stage.mesh.patch_spec(values("pg", json!({"alsoIn": "missing"}))).await?;
    stage.given_up(&["pg"]).await?;
    assert_eq!(stage.id_of("pg").await?, before);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_kustomization_does_not_prune_an_adopted_release() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({})).await?;
    let (mesh, namespace) = (&stage.mesh, &stage.mesh.namespace);
    let mut release = stage.their_release(namespace);
    release["spec"]["releaseName"] = "pg".into();
    let url = platform.commit("fleet", &[("pg.yaml", &release.to_string())]).await?;
    let source = json!({"spec": {"url": url, "ref": {"branch": "main"}, "interval": "1s"}});
    platform.apply_object(&mesh.object(GIT_REPOSITORY, "fleet", source)).await?;
    let from_git = json!({"kind": "GitRepository", "name": "fleet"});
    let apply = json!({"spec": {"sourceRef": from_git, "prune": true, "interval": "1s"}});
    platform.apply_object(&mesh.object(KUSTOMIZATION, "fleet", apply)).await?;
    let before = stage.pg_runs(namespace, "theirs").await?;
    let uid = mesh.get(HELM_RELEASE, "pg").await?["metadata"]["uid"].take();

    mesh.patch_spec(json!({"values": {"pg": like_db(json!({"removal": "Forbid"}))}})).await?;
    mesh.state("pg", "Contested").await?;
    mesh.patch(HELM_RELEASE, "pg", adopt()).await?;
    stage.ready_at(2).await?;
    stage.pg_runs(namespace, "hello").await?;
    stage.assert_silent().await?;

    let marker = mesh.object(CONFIG_MAP, "pruned", json!({}));
    platform.commit("fleet", &[("pg.yaml", &marker.to_string())]).await?;
    eventually("the Kustomization has pruned", || async {
        let entries = mesh.get(KUSTOMIZATION, "fleet").await?["status"]["inventory"].to_string();
        ensure!(entries.contains("pruned") && !entries.contains("HelmRelease"), "{entries}");
        Ok(())
    })
    .await?;
    stage.assert_silent().await?;
    let release = mesh.find(HELM_RELEASE, "pg").await?.context("the release was pruned")?;
    assert_eq!((&release["metadata"]["uid"], stage.id_of("pg").await?), (&uid, before));
    Ok(())
}
