//! Ordered rollouts, judged by what Helm has on record.

use anyhow::{Context, Result, ensure};
use platform_mesh_api::RECONCILE_ANNOTATION;
use platform_mesh_e2e::kinds::{CONFIG_MAP, HELM_CHART, HELM_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Content, Controllers, Installed, RealPlatform, Recorder, Source, condition,
    eventually, in_own_network,
};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::{NAME, service};

on_both! {
    upgrades_go_in_the_order_of_the_dependencies: Flux, ArgoCd;
    a_bad_chart_halts_and_then_goes_back: Flux, ArgoCd;
    a_chart_and_its_values_make_one_helm_release: Flux;
    an_index_that_lacks_the_version_is_fetched_again: Flux;
}

/// Twelve services over four levels, with one of each kind of source in a level. Each depends on two of
/// the level before.
fn all_services() -> impl Iterator<Item = (String, Source, Vec<String>)> {
    let name = |level: usize, place: usize| format!("{}{level}", SERVICES[place % 3].0);
    (0..12).map(move |n| {
        let (level, place): (usize, _) = (n / 3, n % 3);
        let dependencies =
            level.checked_sub(1).map(|it| vec![name(it, place), name(it, place + 1)]);
        (name(level, place), SERVICES[place].1, dependencies.unwrap_or_default())
    })
}

/// Every chart and image at `version`. The chart of the service `broken` is refused.
fn artifacts(version: &str, broken: &str) -> Vec<Artifact> {
    let of_service = |(name, source, _): (String, _, _)| {
        let chart =
            Artifact { is_broken: name == broken, ..Artifact::chart(&name, source, version) };
        [chart, Artifact::image(&name, version)]
    };
    all_services().flat_map(of_service).collect()
}

async fn install_levels(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let entry = |(name, source, dependencies): (String, _, Vec<String>)| {
        let mut entry = service(json!({}));
        entry["helmRepo"] = (source == Source::Helm).into();
        entry["gitRepo"] = (source == Source::Git).into();
        entry["path"] = "chart".into();
        entry["dependsOn"] = dependencies.iter().map(|it| json!({"name": it})).collect();
        (name, entry)
    };
    let services = Value::from_iter(all_services().map(entry));
    let technology = stage.technology.name();
    stage
        .mesh
        .set_profile(
            json!({"components": {"deploymentTechnology": technology, "services": services}}),
        )
        .await?;
    stage.publish(&artifacts("1.0.0", "")).await?;
    stage.mesh.set_spec(json!({"rollout": {"strategy": "Ordered"}})).await?;
    stage.until_rollout("Complete").await.map(drop)
}

/// Who got `version`, in order. Fails if a chart was ever paired with the image of another version.
async fn who_got(stage: &Stage<'_, impl Controllers>, version: &str) -> Result<Vec<String>> {
    let history = stage.controllers.history(&stage.mesh.namespace).await?;
    let is_paired = |(name, it): &(String, Installed)| name == MANIFESTS || it.chart == it.image;
    assert!(history.iter().all(is_paired), "{history:#?}");
    Ok(history.into_iter().filter(|(_, it)| it.chart == version).map(|(name, _)| name).collect())
}

/// Fails unless each of `names` comes after those of its dependencies that are among them.
fn assert_in_order(names: &[String]) {
    let place = |name: &String| names.iter().position(|it| it == name);
    for (name, _, dependencies) in all_services().filter(|(name, ..)| names.contains(name)) {
        assert!(
            dependencies.iter().all(|it| place(it) < place(&name)),
            "{name} is early in {names:?}"
        );
    }
}

async fn upgrades_go_in_the_order_of_the_dependencies<C: Controllers>(
    stage: &mut Stage<'_, C>,
) -> Result<()> {
    install_levels(stage).await?;
    let upgrades = if C::ARE_REAL && stage.technology == Technology::Flux { 10 } else { 1 };
    for minor in 1..=upgrades {
        let version = format!("1.{minor}.0");
        stage.publish(&artifacts(&version, "")).await?;
        stage.until_runs(&version, 12).await?;
        let names = who_got(stage, &version).await?;
        assert_eq!(names.len(), 12, "{names:?}");
        assert_in_order(&names);
    }
    stage.assert_settled().await
}

async fn a_bad_chart_halts_and_then_goes_back(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install_levels(stage).await?;
    stage.mesh.patch_spec(json!({"rollout": {"maxParallel": 1}})).await?;
    stage.publish(&artifacts("2.0.0", "oci1")).await?;
    let halted = stage.until_rollout("Halted").await?;
    let message = halted["status"]["rollout"]["message"].to_string();
    assert!(message.contains("/oci1 failed") && message.contains("data[not allowed]"), "{message}");
    let with_state = |state: &str| {
        let names = all_services().map(|(name, ..)| name);
        Vec::from_iter(names.filter(|name| component(&halted, name)["rollout"] == state))
    };
    assert_eq!(with_state("Failed"), ["oci1"]);
    assert!(with_state("Done").len() >= 3 && with_state("Waiting").len() >= 6, "{halted:#}");

    stage.operator.restart().await?;
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    let moved = who_got(stage, "2.0.0").await?;
    assert!(with_state("Waiting").iter().all(|name| !moved.contains(name)), "{moved:?}");

    stage.mesh.patch_spec(json!({"rollout": {"onFailure": "Rollback"}})).await?;
    stage.until_rollout("RolledBack").await?;
    for (name, ..) in all_services() {
        let installed = stage.installed(&name).await?;
        assert_eq!([installed.chart, installed.image], ["1.0.0"; 2], "{name}");
    }
    let mut went_back = who_got(stage, "1.0.0").await?;
    went_back.reverse();
    went_back.retain(|name| with_state("Done").contains(name));
    assert_in_order(&went_back[..with_state("Done").len()]);
    stage.mesh.condition("Stalled", "Stopped", "is tried again only after").await?;
    stage.assert_settled().await?;

    stage.publish(&artifacts("2.0.1", "")).await?;
    stage.until_runs("2.0.1", 12).await?;
    stage.assert_settled().await
}

async fn a_chart_and_its_values_make_one_helm_release(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    let charts = Recorder::start(stage.controllers, &[HELM_CHART]).await;
    for revision in 2..=5 {
        let version = format!("{revision}.0.0");
        stage.publish(&stage.artifacts(&version, &version)).await?;
        stage.ready_at(revision.into()).await?;
        who_got(stage, &version).await?;
        stage.assert_runs(&version, &version, "hello").await?;
        stage.assert_helm_revision(revision).await?;
    }
    // One that stalls on an old index is what helm-controller may pair with the new values.
    for chart in charts.versions().await? {
        assert!(condition(&chart, "Stalled").is_null(), "{chart:#}");
    }
    stage.assert_settled().await
}

/// A paused HelmRepository is asked for nothing, so the release gets its version before the index does.
async fn an_index_that_lacks_the_version_is_fetched_again(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let pause = |value: Value| json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: value}}});
    stage.install().await?;
    stage.mesh.patch(HELM_REPOSITORY, "helm", pause("disabled".into())).await?;
    stage.publish(&stage.artifacts("2.0.0", "1.0.0")).await?;
    let chart = format!("{}-helm", stage.mesh.namespace);
    eventually("the HelmChart has stalled", || async {
        let chart = stage.mesh.get(HELM_CHART, &chart).await?;
        ensure!(condition(&chart, "Stalled")["status"] == "True", "{chart:#}");
        Ok(())
    })
    .await?;

    stage.mesh.patch(HELM_REPOSITORY, "helm", pause(Value::Null)).await?;
    stage.ready_at(2).await?;
    stage.assert_runs("2.0.0", "1.0.0", "hello").await?;
    stage.assert_settled().await
}

/// An upgrade fails for a cause that is not in the input, and its controller gives up.
async fn retry_brings_up_a_release_and_resumes_the_rollout(
    stage: &mut Stage<'_, RealPlatform>,
) -> Result<()> {
    let overlay = match stage.technology {
        Technology::Flux => {
            json!({"HelmRelease": {"spec": {"upgrade": {"remediation": {"retries": 0}}}}})
        }
        Technology::ArgoCd => {
            json!({"Application": {"spec": {"syncPolicy": {"retry": {"limit": 1}}}}})
        }
    };
    stage
        .mesh
        .edit_profile(|all| {
            all["oci"]["overlay"] = overlay;
            all["git"]["dependsOn"] = json!([{"name": "oci"}]);
        })
        .await?;
    stage.install().await?;
    stage.mesh.patch_spec(json!({"rollout": {"strategy": "Ordered"}})).await?;
    stage.mesh.patch(CONFIG_MAP, "oci", json!({"immutable": true})).await?;
    let with_the_same_manifests = |it: Artifact| match it.content {
        Content::Manifests { .. } => Artifact { version: "1.0.0".into(), ..it },
        _ => it,
    };
    stage
        .publish(&Vec::from_iter(
            stage.artifacts("2.0.0", "2.0.0").into_iter().map(with_the_same_manifests),
        ))
        .await?;
    stage.given_up(&["oci"]).await?;
    stage
        .mesh
        .until(PLATFORM_MESH, NAME, "/status/components/1/rollout", Some("Done".into()))
        .await?;

    let cli = stage.command_line().await?;
    let status = cli.run("status").await?.stdout;
    status.lines().find(|line| line.contains(" retry mesh ")).context(status.clone())?;
    stage.mesh.delete(CONFIG_MAP, "oci").await?;
    stage.assert_silent().await?;
    assert_eq!(stage.installed("git").await?.chart, "1.0.0");

    assert_eq!(cli.run("retry oci").await?.code, 0);
    let waited = cli.run("status --wait --timeout 2m").await?;
    assert_eq!(waited.code, 0, "{waited:#?}");
    assert_eq!(
        [stage.installed("oci").await?.chart, stage.installed("git").await?.chart],
        ["2.0.0"; 2]
    );
    assert_eq!(stage.mesh.get(PLATFORM_MESH, NAME).await?["status"]["revision"], 2);
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn retry_on_real_flux() -> Result<()> {
    let controllers = RealPlatform::with_flux().await?;
    retry_brings_up_a_release_and_resumes_the_rollout(
        &mut Stage::prepare(&controllers, Technology::Flux).await?,
    )
    .await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn retry_on_real_argocd() -> Result<()> {
    in_own_network(async || {
        let controllers = RealPlatform::with_argocd("team-*").await?;
        retry_brings_up_a_release_and_resumes_the_rollout(
            &mut Stage::prepare(&controllers, Technology::ArgoCd).await?,
        )
        .await
    })
    .await
}
