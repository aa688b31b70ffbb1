//! Halts and automatic rollbacks go by what each component runs.

use anyhow::Result;
use platform_mesh_e2e::kinds::{CONFIG_MAP, OCI_REPOSITORY, PLATFORM_MESH};
use platform_mesh_e2e::{Artifact, Controllers, Source, eventually};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::{NAME, service, values};

on_both! {
    a_revert_during_a_halt_uninstalls_nothing: Flux, ArgoCd;
    forbid_during_a_halt_stops_an_approved_reinstall: Flux;
    a_component_goes_back_one_version_although_another_stays_broken: Flux, ArgoCd;
    a_halt_outlasts_an_unrelated_image_and_lets_edits_through: Flux, ArgoCd;
    an_unrelated_edit_after_a_rollback_stays_and_sends_nothing_out_again: Flux, ArgoCd;
    a_reinstall_that_is_withdrawn_or_has_no_valid_input_waits: Flux;
    an_invalid_input_lifts_no_protection_from_an_approved_removal: Flux;
    a_move_carries_no_failed_version_past_a_halt_or_a_rollback: Flux;
    a_failed_version_stays_out_of_a_later_wave_that_is_unpinned: Flux;
    pin_and_rollback_go_by_the_last_good_version_without_rollouts: Flux;
}

/// The versions of `api`, `db` and `other`. A chart whose version ends in `!` is refused.
fn artifacts(versions: [&str; 3]) -> Vec<Artifact> {
    let of_service = |(name, version): (_, &str)| {
        let (is_broken, version) = (version.ends_with('!'), version.trim_end_matches('!'));
        [
            Artifact { is_broken, ..Artifact::chart(name, Source::Oci, version) },
            Artifact::image(name, version),
        ]
    };
    ["api", "db", "other"].into_iter().zip(versions).flat_map(of_service).collect()
}

/// `api` and `other` are in wave 0, and `db` is in wave 1.
async fn install(stage: &mut Stage<'_, impl Controllers>, on_failure: &str) -> Result<()> {
    let entry = || service(json!({"greeting": "hello"}));
    let mut services = json!({"api": entry(), "db": entry(), "other": entry()});
    services["db"]["wave"] = 1.into();
    stage.mesh.set_profile(json!({"components": {"deploymentTechnology": stage.technology.name(), "services": services}})).await?;
    stage.publish(&artifacts(["1.0.0"; 3])).await?;
    stage
        .mesh
        .set_spec(json!({"rollout": {"strategy": "Ordered", "onFailure": on_failure}}))
        .await?;
    stage.until_runs("1.0.0", 3).await
}

async fn runs(stage: &Stage<'_, impl Controllers>, name: &str, expected: [&str; 2]) -> Result<()> {
    eventually(&format!("{name} runs {expected:?}"), || async {
        let (found, mesh) =
            (stage.installed(name).await?, stage.mesh.get(PLATFORM_MESH, NAME).await?);
        let is_settled = [Value::Null, "Done".into(), "Waiting".into()]
            .contains(&component(&mesh, name)["rollout"]);
        anyhow::ensure!(
            [&*found.chart, &found.greeting] == expected
                && is_settled
                && component(&mesh, name)["version"] == expected[0],
            "{found:?} {:#}",
            mesh["status"]
        );
        Ok(())
    })
    .await
}

/// One approved plan breaks `api` and reinstalls `db`. Returns the installation id of `db`.
async fn halt_before_a_reinstall(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<Option<String>> {
    install(stage, "Halt").await?;
    let (id, other) = (stage.id_of("db").await?, stage.mesh.second_namespace().await?);
    let moved = match stage.technology {
        Technology::Flux => json!({"targetNamespace": other}),
        Technology::ArgoCd => {
            json!({"overlay": {"Application": {"spec": {"destination": {"namespace": other}}}}})
        }
    };
    stage.mesh.patch_spec(json!({"approval": {"mode": "Manual"}, "values": {"db": moved}})).await?;
    stage.publish(&artifacts(["2.0.0!", "1.0.0", "1.0.0"])).await?;
    eventually("the plan has both changes", || async {
        let plan = stage.mesh.plan("reinstalls").await?;
        anyhow::ensure!(plan["change"] == 3, "{plan}");
        stage.mesh.approve(&plan).await
    })
    .await?;
    stage.until_rollout("Halted").await?;
    stage.mesh.patch_spec(json!({"approval": null})).await?;
    Ok(id)
}

async fn a_revert_during_a_halt_uninstalls_nothing(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let id = halt_before_a_reinstall(stage).await?;
    stage.mesh.patch_spec(json!({"values": null})).await?;
    stage.publish(&artifacts(["1.0.0"; 3])).await?;
    stage.until_runs("1.0.0", 3).await?;
    assert_eq!(stage.id_of("db").await?, id);
    stage.assert_settled().await
}

async fn forbid_during_a_halt_stops_an_approved_reinstall(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let id = halt_before_a_reinstall(stage).await?;
    stage.mesh.patch_spec(json!({"values": {"db": {"removal": "Forbid"}}})).await?;
    stage.publish(&artifacts(["2.0.1", "1.0.0", "1.0.0"])).await?;
    runs(stage, "api", ["2.0.1", "hello"]).await?;
    stage
        .mesh
        .condition("RolloutSubroutine", "Stopped", "db: the component's change would reinstall it")
        .await?;
    stage.assert_settled().await?;

    stage.mesh.patch_spec(json!({"values": {"db": {"targetNamespace": null}}})).await?;
    stage.mesh.ready().await?;
    assert_eq!(stage.id_of("db").await?, id);
    Ok(())
}

async fn a_component_goes_back_one_version_although_another_stays_broken(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install(stage, "Rollback").await?;
    stage.mesh.patch_spec(json!({"values": {"other": {"automaticRollback": false}}})).await?;
    stage.publish(&artifacts(["1.0.0", "1.0.0", "1.0.1!"])).await?;
    stage.mesh.condition("Stalled", "Stopped", "other has `automaticRollback: false`").await?;
    for version in ["2.0.0", "3.0.0"] {
        stage.publish(&artifacts(["1.0.0", version, "1.0.1!"])).await?;
        runs(stage, "db", [version, "hello"]).await?;
    }
    stage.publish(&artifacts(["1.0.0", "4.0.0!", "1.0.1!"])).await?;
    stage.mesh.condition("Stalled", "Stopped", "is tried again only after").await?;
    runs(stage, "db", ["3.0.0", "hello"]).await?;
    let history = stage.controllers.history(&stage.mesh.namespace).await?;
    let of_db = history.iter().filter(|(name, _)| name == "db").map(|(_, found)| &found.chart);
    assert!(
        of_db.skip_while(|chart| *chart != "3.0.0").all(|chart| chart.as_str() >= "3.0.0"),
        "{history:#?}"
    );
    Ok(())
}

async fn a_halt_outlasts_an_unrelated_image_and_lets_edits_through(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install(stage, "Halt").await?;
    stage.publish(&artifacts(["2.0.0!", "2.0.0", "1.0.0"])).await?;
    stage.until_rollout("Halted").await?;
    stage.publish(&artifacts(["2.0.0!", "2.0.0", "1.1.0"])).await?;
    runs(stage, "other", ["1.1.0", "hello"]).await?;
    stage.mesh.patch_spec(values("db", json!({"greeting": "edited"}))).await?;
    runs(stage, "db", ["1.0.0", "edited"]).await?;
    let halted = stage.until_rollout("Halted").await?;
    assert_eq!(
        [
            &component(&halted, "db")["desiredVersion"],
            &component(&halted, "api")["lastGoodVersion"]
        ],
        ["2.0.0", "1.0.0"]
    );
    stage.mesh.state("api", "Failed").await?;
    assert_eq!(stage.installed("db").await?.image, "1.0.0");

    stage.publish(&artifacts(["2.0.1", "2.0.0", "1.1.0"])).await?;
    runs(stage, "db", ["2.0.0", "edited"]).await?;
    stage.mesh.ready().await?;
    stage.assert_settled().await
}

async fn an_unrelated_edit_after_a_rollback_stays_and_sends_nothing_out_again(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install(stage, "Rollback").await?;
    stage.publish(&artifacts(["2.0.0!", "2.0.0", "1.0.0"])).await?;
    stage.until_rollout("RolledBack").await?;
    stage.mesh.patch_spec(values("other", json!({"greeting": "new"}))).await?;
    runs(stage, "other", ["1.0.0", "new"]).await?;
    let status = stage.until_rollout("Complete").await?["status"].take();
    assert_eq!(
        json!([status["revision"], status["rolledBackTo"], status["version"]]),
        json!([4, 1, "0.1.0"])
    );
    stage.mesh.condition("Stalled", "Stopped", "revision 2 has failed").await?;
    stage.assert_settled().await?;
    assert_eq!(stage.mesh.revisions().await?, [1, 2, 3, 4]);

    stage.publish(&artifacts(["2.0.1", "2.0.0", "1.0.0"])).await?;
    runs(stage, "db", ["2.0.0", "hello"]).await?;
    stage.mesh.ready().await.map(drop)
}

async fn a_reinstall_that_is_withdrawn_or_has_no_valid_input_waits(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    let id = halt_before_a_reinstall(stage).await?;
    let disabled = json!({"targetNamespace": null, "enabled": false, "removal": "Keep"});
    stage.mesh.patch_spec(json!({"values": {"db": disabled}})).await?;
    stage.publish(&artifacts(["2.0.1", "1.0.0", "1.0.0"])).await?;
    stage.mesh.condition("RolloutSubroutine", "Stopped", "the input no longer asks for").await?;
    stage.mesh.write_profile("components: [").await?;
    stage.mesh.condition("RolloutSubroutine", "Stopped", "waits for a valid input").await?;
    stage.assert_settled().await?;
    assert_eq!(stage.id_of("db").await?, id);
    Ok(())
}

async fn an_invalid_input_lifts_no_protection_from_an_approved_removal(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install(stage, "Halt").await?;
    let id = stage.id_of("db").await?;
    let edit = json!({"api": {"values": {"greeting": "new"}}, "db": {"enabled": false}});
    let spec = json!({"approval": {"mode": "Manual"}, "rollout": {"soak": "1h"}, "values": edit});
    stage.mesh.patch_spec(spec).await?;
    stage.mesh.approve(&stage.mesh.plan("uninstalls").await?).await?;
    stage.mesh.condition("PruneSubroutine", "Stopped", "is deleted after the rollout").await?;
    let forbid = json!({"rollout": {"soak": null}, "values": {"db": {"removal": "Forbid"}}});
    stage.mesh.patch_spec(forbid).await?;
    stage.until_rollout("Complete").await?;
    stage.mesh.delete(CONFIG_MAP, "mesh-profile").await?;
    stage.mesh.condition("PruneSubroutine", "Stopped", "while the input is invalid").await?;
    stage.assert_settled().await?;
    assert_eq!(stage.id_of("db").await?, id);
    Ok(())
}

/// Adds `prod`, which has the chart of `api` and is in wave 1.
async fn install_with_prod(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    install(stage, "Halt").await?;
    let mut prod = service(json!({"greeting": "hello", "image": {"tag": "1.0.0"}}));
    (prod["wave"], prod["imageResources"]) = (1.into(), json!([]));
    prod["referencePath"] = json!([{"name": "api"}]);
    stage.mesh.edit_profile(|services| services["prod"] = prod).await?;
    stage.ready_at(2).await.map(drop)
}

async fn a_move_carries_no_failed_version_past_a_halt_or_a_rollback(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install_with_prod(stage).await?;
    let id = stage.id_of("prod").await?;
    stage.mesh.patch_spec(json!({"approval": {"autoPrune": true}})).await?;
    stage.publish(&artifacts(["2.0.0!", "1.0.0", "1.0.0"])).await?;
    stage.until_rollout("Halted").await?;
    let rename = |services: &mut Value| {
        let prod = services.as_object_mut().and_then(|all| all.remove("prod"));
        services["shop"] = prod.unwrap_or_default();
    };
    stage.mesh.edit_profile(rename).await?;
    stage
        .mesh
        .condition("PlanSubroutine", "Stopped", "/prod waits, because it would bring")
        .await?;
    stage.mesh.patch_spec(json!({"rollout": {"onFailure": "Rollback"}})).await?;
    stage.until_rollout("RolledBack").await?;
    stage.assert_settled().await?;
    assert_eq!((stage.id_of("prod").await?, stage.id_of("shop").await?), (id, None));

    stage.publish(&artifacts(["2.0.1", "1.0.0", "1.0.0"])).await?;
    runs(stage, "shop", ["2.0.1", "hello"]).await?;
    stage.mesh.ready().await.map(drop)
}

async fn a_failed_version_stays_out_of_a_later_wave_that_is_unpinned(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install_with_prod(stage).await?;
    let (command_line, namespace) = (stage.command_line().await?, stage.mesh.namespace.clone());
    let run = async |words: &str| command_line.run(&format!("{words} -n {namespace}")).await;
    stage.publish(&artifacts(["2.0.0!", "1.0.0", "1.0.0"])).await?;
    stage.until_rollout("Halted").await?;
    assert_eq!([run("retry prod").await?.code, run("rollback 3").await?.code], [1, 1]);
    assert_eq!([run("pin prod").await?.code, run("pin api").await?.code], [0, 0]);
    stage.mesh.ready().await?;
    assert_eq!(run("unpin prod").await?.code, 0);
    stage.mesh.condition("Stalled", "Stopped", "that has failed for api").await?;
    assert_eq!(stage.installed("prod").await?.chart, "1.0.0");
    assert_eq!(run("retry prod").await?.code, 0);
    eventually("prod is given the version", || async {
        let source = stage.mesh.get(OCI_REPOSITORY, "prod").await?;
        anyhow::ensure!(source["spec"]["ref"]["tag"] == "2.0.0", "{:#}", source["spec"]);
        Ok(())
    })
    .await
}

async fn pin_and_rollback_go_by_the_last_good_version_without_rollouts(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    install(stage, "Halt").await?;
    stage.mesh.patch_spec(json!({"rollout": null})).await?;
    stage.publish(&artifacts(["1.0.0", "1.0.0", "1.0.1!"])).await?;
    stage.mesh.state("other", "Failed").await?;
    stage.publish(&artifacts(["1.0.0", "2.0.0", "1.0.1!"])).await?;
    runs(stage, "db", ["2.0.0", "hello"]).await?;
    stage.mesh.state("db", "Ready").await?;
    stage.publish(&artifacts(["1.0.0", "3.0.0!", "1.0.1!"])).await?;
    assert_eq!(stage.mesh.state("db", "Failed").await?["lastGoodVersion"], "2.0.0");

    let (command_line, namespace) = (stage.command_line().await?, &stage.mesh.namespace);
    for (name, version) in [("db", "2.0.0"), ("other", "1.0.0")] {
        let pins = command_line.run(&format!("pin {name} -o json -n {namespace}")).await?.json()?;
        assert_eq!(pins["spec"]["pins"][format!("{name}-chart")]["version"], version);
    }
    assert_eq!(command_line.run(&format!("rollback --yes -n {namespace}")).await?.code, 0);
    assert_eq!(stage.mesh.get(PLATFORM_MESH, NAME).await?["spec"]["rollbackTo"], 3);
    Ok(())
}
