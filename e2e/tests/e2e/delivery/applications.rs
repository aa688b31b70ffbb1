//! A service whose objects belong to another Application.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{APP_PROJECT, APPLICATION};
use platform_mesh_e2e::{Controllers, RealPlatform, eventually, in_own_network};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::values;

on_both! {
    another_applications_object_is_taken_only_on_request: ArgoCd;
    a_service_that_is_renamed_with_keep_takes_its_objects: ArgoCd;
    a_contest_halts_a_rollout_and_delays_no_removal: ArgoCd;
}

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// A service with the chart of `db`. The chart has no workload, since none would get healthy here.
fn entry(technology: Technology, values: Value) -> Value {
    let mut entry = json!({
        "enabled": true, "referencePath": [{"name": "db"}], "values": {"image": {"tag": "1.0.0"}},
    });
    json_patch::merge(&mut entry["values"], &values);
    json!({"deploymentTechnology": technology.name(), "services": {"db": entry}})
}

impl<C: Controllers> Stage<'_, C> {
    /// Applies a profile with only the service `db`.
    async fn start_with_db(&mut self, technology: Technology) -> Result<Value> {
        let components = entry(technology, json!({"greeting": "hello"}));
        self.mesh.set_profile(json!({"components": components})).await?;
        self.publish(&database_artifacts("1.0.0")).await?;
        self.mesh.set_spec(json!({})).await?;
        Ok(components["services"]["db"].clone())
    }

    async fn until_guarded(&self, name: &str) -> Result<()> {
        eventually(&format!("{name} fails on shared objects again"), || async {
            let policy = self.mesh.get(APPLICATION, name).await?["spec"]["syncPolicy"].to_string();
            ensure!(policy.contains("FailOnSharedResource=true"), "{policy}");
            Ok(())
        })
        .await
    }
}

async fn another_applications_object_is_taken_only_on_request(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let mut twin = stage.start_with_db(Technology::ArgoCd).await?;
    stage.ready_at(1).await?;
    let before = stage.id_of("db").await?;

    twin["values"]["greeting"] = "welcome".into();
    twin["values"]["fullnameOverride"] = "db".into();
    stage.mesh.patch_spec(json!({"values": {"twin": twin}})).await?;
    let message = stage.mesh.state("twin", "Contested").await?["message"].to_string();
    let owner = format!("ConfigMap/db belongs to the Application {}/db", stage.mesh.namespace);
    assert!(message.contains(&owner), "{message}");
    stage.assert_silent().await?;

    // Argo CD would now prune the object, if `twin` had taken it.
    stage.mesh.patch_spec(values("twin", json!({"fullnameOverride": null}))).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.installed("db").await?.greeting, "hello");
    assert_eq!(stage.id_of("db").await?, before);

    stage.mesh.patch_spec(values("twin", json!({"fullnameOverride": "db"}))).await?;
    stage.mesh.state("twin", "Contested").await?;
    let adopt = json!({"core.platform-mesh.io/adopt-object": "ConfigMap/db"});
    stage.mesh.patch(APPLICATION, "twin", json!({"metadata": {"annotations": adopt}})).await?;
    stage.mesh.state("twin", "Ready").await?;
    assert_eq!(stage.installed("db").await?.greeting, "welcome");
    stage.until_guarded("twin").await
}

async fn a_contest_halts_a_rollout_and_delays_no_removal(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let twin = stage.start_with_db(Technology::ArgoCd).await?;
    stage.ready_at(1).await?;
    stage.mesh.patch_spec(json!({"values": {"twin": twin}})).await?;
    stage.ready_at(2).await?;
    let before = stage.id_of("db").await?;

    let mut edit = values("twin", json!({"fullnameOverride": "db"}));
    (edit["rollout"], edit["approval"]) = (json!({"timeout": "10s"}), json!({"autoPrune": true}));
    stage.mesh.patch_spec(edit).await?;
    let halted = stage.until_rollout("Halted").await?["status"]["rollout"].to_string();
    assert!(halted.contains("ConfigMap/db belongs to the Application"), "{halted}");
    stage.mesh.patch_spec(json!({"values": {"twin": null}})).await?;
    stage.mesh.gone(APPLICATION, "twin").await?;
    assert_eq!(stage.id_of("db").await?, before);
    Ok(())
}

async fn a_service_that_is_renamed_with_keep_takes_its_objects(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let mut renamed = stage.start_with_db(Technology::ArgoCd).await?;
    stage.ready_at(1).await?;
    let before = stage.id_of("db").await?;

    renamed["values"]["greeting"] = "welcome".into();
    renamed["values"]["fullnameOverride"] = "db".into();
    let old = json!({"enabled": false, "removal": "Keep"});
    stage.mesh.patch_spec(json!({"values": {"db": old, "pg": renamed}})).await?;
    stage.mesh.approve(&stage.mesh.plan("leaves the old workloads running").await?).await?;
    stage.ready_at(2).await?;
    stage.until_guarded("pg").await?;
    assert_eq!(stage.installed("db").await?.greeting, "welcome");
    assert_eq!(stage.id_of("db").await?, before);
    stage.assert_settled().await
}

/// Someone's Application `argocd/<name>`, which heals itself.
fn their_application(name: &str, namespace: &str, source: Value) -> Value {
    json!({
        "apiVersion": APPLICATION.api_version, "kind": APPLICATION.kind,
        "metadata": {"namespace": "argocd", "name": name, "finalizers": [FINALIZER]},
        "spec": {
            "project": "default", "source": source,
            "destination": {"server": "https://kubernetes.default.svc", "namespace": namespace},
            "syncPolicy": {"automated": {"prune": true, "selfHeal": true}},
        },
    })
}

/// Adopts the Application `db` of an app of apps, and then deletes that Application's file from git.
async fn adopt_from_an_app_of_apps(platform: &RealPlatform, technology: Technology) -> Result<()> {
    let mut stage = Stage::prepare(platform, technology).await?;
    let namespace = stage.mesh.namespace.clone();
    stage.publish(&database_artifacts("1.0.0")).await?;
    let anywhere = json!([{"server": "*", "namespace": "*"}]);
    let project = json!({
        "apiVersion": APP_PROJECT.api_version, "kind": APP_PROJECT.kind,
        "metadata": {"namespace": "argocd", "name": "default"},
        "spec": {"sourceRepos": ["*"], "destinations": anywhere},
    });
    platform.apply_object(&project).await?;
    let charts = format!("{}/charts", platform.servers.registry.host());
    let chart = json!({"repoURL": charts, "chart": "db", "targetRevision": "1.0.0"});
    let child = their_application("db", &namespace, chart).to_string();
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}});
    let files = [("apps/db.yaml", &*child), ("apps/other.yaml", &other.to_string())];
    let url = platform.commit("apps", &files).await?;
    let apps = json!({"repoURL": url, "path": "apps", "targetRevision": "HEAD"});
    platform.apply_object(&their_application("parent", &namespace, apps)).await?;
    let is_installed = || async { stage.id_of("db").await?.context("db is not installed") };
    let before = eventually("their Application has synced", is_installed).await?;

    stage.start_with_db(technology).await?;
    stage.mesh.state("db", "Contested").await?;
    let annotate = async |name, key: &str, value: &str| {
        let patch = json!({"metadata": {"annotations": {key: value}}});
        platform.patch(APPLICATION, "argocd", name, patch).await
    };
    annotate("db", "core.platform-mesh.io/adopt", "true").await?;
    stage.mesh.state("db", "Ready").await?;
    eventually("the parent has put the finalizer back", || async {
        ensure!(
            platform.get(APPLICATION, "argocd", "db").await?["metadata"]["finalizers"][0]
                == FINALIZER
        );
        Ok(())
    })
    .await?;

    platform.commit("apps", &[("apps/db.yaml", "# adopted\n")]).await?;
    annotate("parent", "argocd.argoproj.io/refresh", "hard").await?;
    eventually("their Application is gone", || async {
        ensure!(platform.find(APPLICATION, "argocd", "db").await?.is_none());
        Ok(())
    })
    .await?;
    assert_eq!(stage.installed("db").await?.greeting, "hello");
    assert_eq!(stage.id_of("db").await?, Some(before));
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_argocd_an_application_of_an_app_of_apps_is_adopted() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?;
        adopt_from_an_app_of_apps(&platform, Technology::ArgoCd).await
    })
    .await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_an_application_is_adopted_with_one_annotation() -> Result<()> {
    in_own_network(async || {
        let platform = RealPlatform::with_argocd("team-*").await?.and_flux().await?;
        adopt_from_an_app_of_apps(&platform, Technology::Flux).await
    })
    .await
}
