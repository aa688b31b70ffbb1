//! Edits that would destroy a workload's data. Each goes by the UID of the object that holds it.

use anyhow::{Context, Result, ensure};
use platform_mesh_e2e::kinds::{APPLICATION, HELM_CHART, HELM_RELEASE, PLATFORM_MESH};
use platform_mesh_e2e::{
    Artifact, Controllers, Platform, RealPlatform, Recorder, eventually, in_own_network,
};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::NAME;

on_both! {
    a_reinstall_waits: Flux;
    a_chart_of_another_name_waits: Flux, ArgoCd;
    a_new_namespace_is_a_handover: Flux, ArgoCd;
    a_rename_uninstalls_first: Flux, ArgoCd;
    keep_leaves_it_running: Flux, ArgoCd;
    a_suspended_release_is_uninstalled_too: Flux;
}

impl<C: Controllers> Stage<'_, C> {
    /// Of every component, which must be installed.
    async fn ids(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        for name in COMPONENTS {
            ids.push(self.id_of(name).await?.with_context(|| format!("{name} is not installed"))?);
        }
        Ok(ids)
    }

    async fn set_in_both_sections(&mut self, key: &str, value: &str) -> Result<()> {
        let mut profile = self.mesh.profile.clone();
        for section in ["infra", "components"] {
            profile[section][key] = value.into();
        }
        self.mesh.set_profile(profile).await
    }
}

/// Each impact of a plan, as its type and whether it uninstalls.
fn impacts(plan: &Value) -> Vec<(&str, bool)> {
    let all = plan["impacts"].as_array().into_iter().flatten();
    all.map(|it| (it["type"].as_str().unwrap_or_default(), it["uninstalls"] == true)).collect()
}

async fn a_reinstall_waits(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let (before, misspelt) = (stage.ids().await?, stage.mesh.second_namespace().await?);
    let edit =
        json!({"oci": {"targetNamespace": misspelt}, "git": {"values": {"greeting": "welcome"}}});
    stage.mesh.patch_spec(json!({"values": edit})).await?;

    let plan = stage.mesh.plan("/oci because its target namespace changes").await?;
    assert_eq!(impacts(&plan), [("reinstall", true)]);
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(2.into())).await?;
    assert_eq!(stage.installed("git").await?.greeting, "welcome");
    stage.assert_settled().await?;
    assert_eq!(stage.ids().await?, before);

    // This shows that the edit does destroy the data.
    stage.mesh.approve(&plan).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.id_of("oci").await?, None);
    assert!(stage.controllers.installed(&misspelt, "oci").await?.is_some());
    Ok(())
}

async fn a_chart_of_another_name_waits(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let (before, mut artifacts) = (stage.ids().await?, stage.artifacts("2.0.0", "1.0.0"));
    let is_renamed = |it: &&mut Artifact| it.resource == "chart" && it.name != "git";
    artifacts.iter_mut().filter(is_renamed).for_each(|it| it.name += "-ng");
    stage.publish(&artifacts).await?;

    stage.mesh.plan("/helm because its chart changes from helm to helm-ng").await?;
    let plan = stage.mesh.plan("/oci because its chart changes from oci to oci-ng").await?;
    assert_eq!(impacts(&plan), [("reinstall", true); 2]);
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(2.into())).await?;
    stage.assert_settled().await?;
    assert_eq!(stage.ids().await?, before);
    assert_eq!(
        [stage.installed("git").await?.chart, stage.installed("oci").await?.chart],
        ["2.0.0", "1.0.0"]
    );

    stage.mesh.approve(&plan).await?;
    stage.ready_at(3).await?;
    // Only the objects that the new chart lacks are deleted, and this chart has the same ones.
    assert_eq!(stage.ids().await?, before);
    Ok(())
}

async fn a_new_namespace_is_a_handover(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let (before, other) = (stage.ids().await?, stage.mesh.second_namespace().await?);
    let mark = stage.controllers.plane().audit.mark();
    stage.set_in_both_sections("deploymentNamespace", &other).await?;
    let plan = stage.mesh.plan("without an uninstall").await?;
    assert_eq!((impacts(&plan), &plan["removals"]), (vec![("move", false); 4], &Value::Null));
    assert_eq!(stage.mesh.writes_since(mark).await?, [""; 0]);

    stage.mesh.approve(&plan).await?;
    stage.ready_at(2).await?;
    assert_eq!(stage.ids().await?, before);
    for kind in [HELM_RELEASE, HELM_CHART, APPLICATION] {
        assert_eq!(stage.controllers.list(kind, &stage.mesh.namespace).await?, [Value::Null; 0]);
    }

    // The new releases manage the workloads, and a rollback hands them back.
    stage.publish(&stage.artifacts("2.0.0", "2.0.0")).await?;
    stage.ready_at(3).await?;
    stage.assert_runs("2.0.0", "2.0.0", "hello").await?;
    stage.assert_settled().await?;
    stage.mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    stage.ready_at(1).await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    assert_eq!(stage.ids().await?, before);
    Ok(())
}

async fn a_rename_uninstalls_first(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let before = stage.ids().await?;
    let kind = if stage.technology == Technology::Flux { HELM_RELEASE } else { APPLICATION };
    let releases = Recorder::start(stage.controllers, &[kind]).await;
    let renamed = json!({"enabled": true, "referencePath": [{"name": "oci"}]});
    stage
        .mesh
        .patch_spec(json!({"values": {"oci": {"enabled": false}, "renamed": renamed}}))
        .await?;
    let plan = stage.mesh.plan("/renamed after an uninstall").await?;
    assert_eq!(impacts(&plan), [("move", true)]);
    assert_eq!((stage.ids().await?, stage.mesh.find(kind, "renamed").await?), (before, None));

    stage.mesh.approve(&plan).await?;
    stage.ready_at(2).await?;
    assert!(stage.id_of("oci").await?.is_none() && stage.id_of("renamed").await?.is_some());
    let versions = releases.versions().await?;
    let names = versions.iter().map(|release| &release["metadata"]["name"]);
    assert!(
        !names.skip_while(|name| *name != "renamed").any(|name| name == "oci"),
        "the two overlapped"
    );
    Ok(())
}

async fn keep_leaves_it_running(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let before = stage.ids().await?;
    let (off, keep) = (json!({"enabled": false, "removal": "Keep"}), json!({"removal": "Keep"}));
    let edit = json!({"values": {"helm": off, "git": keep, "oci": keep}, "infraValues": {"gatewayApi": off}, "deletionPolicy": "Delete"});
    stage.mesh.patch_spec(edit).await?;
    let plan = stage.mesh.plan("/helm without an uninstall").await?;
    assert_eq!(impacts(&plan), [("removal", false); 2]);

    stage.mesh.approve(&plan).await?;
    let mesh = stage.ready_at(3).await?;
    assert!(component(&mesh, "helm").is_null());
    stage.mesh.delete(PLATFORM_MESH, NAME).await?;
    stage.mesh.gone(PLATFORM_MESH, NAME).await?;
    for kind in [HELM_RELEASE, HELM_CHART, APPLICATION] {
        assert_eq!(stage.controllers.list(kind, &stage.mesh.namespace).await?, [Value::Null; 0]);
    }
    stage.assert_silent().await?;
    assert_eq!(stage.ids().await?, before);
    Ok(())
}

async fn a_suspended_release_is_uninstalled_too(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    stage.mesh.patch_spec(json!({"values": {"oci": {"suspend": true}}})).await?;
    stage.mesh.state("oci", "Suspended").await?;
    stage.mesh.patch_spec(json!({"values": {"oci": {"enabled": false}}})).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan uninstalls").await?).await?;
    stage.ready_at(3).await?;
    assert_eq!(stage.id_of("oci").await?, None);
    Ok(())
}

async fn a_swap_is_a_handover(controllers: &impl Controllers) -> Result<()> {
    let stage = &mut Stage::prepare(controllers, Technology::Flux).await?;
    stage.install().await?;
    let before = stage.ids().await?;
    for (technology, greeting) in [(Technology::ArgoCd, "hi"), (Technology::Flux, "welcome")] {
        stage.set_in_both_sections("deploymentTechnology", technology.name()).await?;
        let plan = eventually("all four are in the plan", || async {
            let plan = stage.mesh.plan("without an uninstall").await?;
            ensure!(impacts(&plan) == [("move", false); 4], "{plan:#}");
            Ok(plan)
        })
        .await?;
        stage.mesh.approve(&plan).await?;
        stage.mesh.ready().await?;

        let greet = json!({"values": {"greeting": greeting}});
        stage
            .mesh
            .patch_spec(json!({"values": {"git": greet, "helm": greet, "oci": greet}}))
            .await?;
        stage.mesh.ready().await?;
        stage.assert_runs("1.0.0", "1.0.0", greeting).await?;
        assert_eq!(stage.ids().await?, before);
    }
    stage.assert_settled().await
}

#[tokio::test]
async fn a_swap_of_flux_and_argocd_is_a_handover_on_the_stand_ins() -> Result<()> {
    a_swap_is_a_handover(&Platform::start().await?).await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn a_swap_of_flux_and_argocd_is_a_handover_on_real_argocd_and_flux() -> Result<()> {
    in_own_network(async || {
        a_swap_is_a_handover(&RealPlatform::with_argocd("team-*").await?.and_flux().await?).await
    })
    .await
}
