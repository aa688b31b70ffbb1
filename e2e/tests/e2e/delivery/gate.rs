//! Changes that must not reach a release without a plan, an approval or their chart.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{Artifact, Controllers, RealPlatform, Source, eventually};
use serde_json::json;

use super::stage::*;
use crate::scene::{NAME, values};

on_both! {
    a_new_name_in_chart_yaml_is_an_upgrade: Flux;
    a_rollback_that_uninstalls_waits: Flux, ArgoCd;
    a_slip_holds_its_component_alone: Flux, ArgoCd;
}

async fn a_new_name_in_chart_yaml_is_an_upgrade(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let git =
        |version| [Artifact::chart("db", Source::Git, version), Artifact::image("db", "1.0.0")];
    let db = database(json!({"gitRepo": true, "path": "chart"}));
    stage.mesh.set_profile(crate::scene::profile(json!({"db": db}))).await?;
    stage.publish(&git("1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.ready_at(1).await?;
    let before = stage.id_of("db").await?;

    let mut renamed = git("2.0.0");
    renamed[0].renamed_to = Some("db-ng".into());
    stage.publish(&renamed).await?;
    stage.ready_at(2).await?;
    let history = stage.mesh.get(HELM_RELEASE, "db").await?["status"]["history"].take();
    assert_eq!(history[0]["chartName"], "db-ng");
    assert_eq!(stage.id_of("db").await?, before);
    stage.assert_settled().await
}

async fn a_rollback_that_uninstalls_waits(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.publish(&stage.artifacts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({"values": {"oci": {"enabled": false}}})).await?;
    stage.ready_at(1).await?;
    stage.mesh.set_spec(json!({})).await?;
    stage.ready_at(2).await?;
    let before = stage.id_of("oci").await?;

    stage.mesh.patch_spec(json!({"rollbackTo": 1, "approval": {"autoPrune": true}})).await?;
    let plan = stage.mesh.plan("the plan uninstalls").await?;
    assert!(plan["removals"].to_string().contains("oci"), "{plan}");
    stage.assert_settled().await?;
    assert_eq!(stage.id_of("oci").await?, before);

    // The command line shows the uninstall, and gives the approval that names it.
    stage.mesh.patch_spec(json!({"rollbackTo": null})).await?;
    stage.ready_at(2).await?;
    let run = stage.command_line().await?.run("rollback 1 --yes").await?;
    assert!(run.code == 0 && run.stdout.contains("uninstalls"), "{run:#?}");
    stage.ready_at(1).await?;
    assert_eq!(stage.id_of("oci").await?, None);
    Ok(())
}

async fn a_slip_holds_its_component_alone(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let before = stage.installed("oci").await?;
    let mut profile = stage.mesh.profile.clone();
    profile["components"]["services"]["oci"] = "SERVICE".into();
    let image = r#"imageResources: [{annotations: {artifact: image, repo: oci}}]"#;
    for (revision, (entry, cause)) in (2..).zip([
        ("enabled: true, value: {greeting: hello}", "did you mean `values`?"),
        ("enable: true", "did you mean `enabled`?"),
        ("enabled: true, skipHelmRelease: 'false'", "remove the quotes"),
        ("enabled: true, values: {greeting: !abc }", "quote"),
        ("enabled: true, values: {greeting: &abc }", "quote"),
    ]) {
        let greeting = format!("greeting {revision}");
        profile["components"]["services"]["helm"]["values"]["greeting"] = greeting.as_str().into();
        let text = profile.to_string().replace("\"SERVICE\"", &format!("{{{entry}, {image}}}"));
        stage.mesh.write_profile(&text).await?;
        stage
            .mesh
            .until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(revision.into()))
            .await?;
        stage.failed_with("oci", cause).await?;
        assert_eq!(stage.installed("helm").await?.greeting, greeting);
        assert_eq!(stage.installed("oci").await?, before, "{entry}");
    }
    stage.assert_settled().await
}

/// The stand-in for OCM takes no time over a Component. `../safe_defaults.rs` has the same with its status set
/// by hand.
#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_commit_with_a_version_and_its_values_is_one_upgrade() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    stage.install_database(json!({})).await?;
    stage.publish(&database_artifacts("2.0.0")).await?;
    stage.mesh.patch_spec(values("db", json!({"greeting": "for 2.0.0"}))).await?;
    eventually("the new chart runs", || async {
        ensure!(stage.installed("db").await?.chart == "2.0.0");
        Ok(())
    })
    .await?;
    stage.ready_at(2).await?;
    let history = platform.history(&stage.mesh.namespace).await?;
    let history = Vec::from_iter(history.iter().map(|(_, it)| [&*it.chart, &it.greeting]));
    assert_eq!(history, [["1.0.0", "hello"], ["2.0.0", "for 2.0.0"]]);
    Ok(())
}
