//! One set of scenarios, for the real controllers and for the stand-ins.
//!
//! Each goes by what is installed, and ends with silence.

use anyhow::Result;
use platform_mesh_e2e::kinds::{DELIVERED, PLATFORM_MESH};
use platform_mesh_e2e::{Artifact, Content, Controllers, condition, eventually};
use serde_json::{Value, json};

use super::sequences::Sequences;
use super::stage::*;
use crate::scene::NAME;

/// What the API server says about a broken chart.
const CAUSE: &str = "data[not allowed]";

on_both! {
    install: Flux, ArgoCd;
    values_edit: Flux, ArgoCd;
    chart_upgrade: Flux, ArgoCd;
    image_upgrade: Flux, ArgoCd;
    failed_install: Flux, ArgoCd;
    failed_upgrade: Flux, ArgoCd;
    missing_image: Flux, ArgoCd;
    rollback: Flux, ArgoCd;
    prune: Flux, ArgoCd;
}

async fn install(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let sequences = Sequences::record(stage, "install").await;
    stage.install().await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_helm_revision(1).await?;
    stage.assert_settled().await?;
    sequences.check().await
}

async fn values_edit(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let cli = stage.command_line().await?;
    let sequences = Sequences::record(stage, "values_edit").await;

    // Only the profile changes, so the PlatformMesh's generation and its Ready stay as they are.
    let greet = |all: &mut Value| {
        SERVICES.iter().for_each(|(name, _)| all[name]["values"]["greeting"] = "welcome".into());
    };
    stage.mesh.edit_profile(greet).await?;
    let run = cli.run("status --wait --timeout 2m").await?;
    assert_eq!(run.code, 0, "{run:#?}");
    stage.assert_runs("1.0.0", "1.0.0", "welcome").await?;
    stage.assert_helm_revision(2).await?;
    stage.assert_settled().await?;
    sequences.check().await
}

async fn chart_upgrade(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let sequences = Sequences::record(stage, "chart_upgrade").await;
    let statuses = stage.watch_status().await;

    stage.publish(&stage.artifacts("2.0.0", "1.0.0")).await?;
    let mesh = stage.ready_at(2).await?;
    stage.assert_runs("2.0.0", "1.0.0", "hello").await?;
    stage.assert_helm_revision(2).await?;
    assert_eq!(mesh["status"]["lastReadyRevision"], 2);
    for mesh in statuses.versions().await? {
        assert!(
            COMPONENTS.iter().all(|name| component(&mesh, name)["state"] != "Failed"),
            "{mesh:#}"
        );
    }
    stage.assert_settled().await?;
    sequences.check().await
}

async fn image_upgrade(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let sequences = Sequences::record(stage, "image_upgrade").await;

    stage.publish(&stage.artifacts("1.0.0", "2.0.0")).await?;
    stage.ready_at(2).await?;
    stage.assert_runs("1.0.0", "2.0.0", "hello").await?;
    stage.assert_helm_revision(2).await?;
    stage.assert_settled().await?;
    sequences.check().await
}

async fn failed_install(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    let sequences = Sequences::record(stage, "failed_install").await;
    let statuses = stage.watch_status().await;
    stage.publish(&stage.broken_charts("1.0.0", "1.0.0")).await?;
    stage.mesh.set_spec(json!({})).await?;

    let mesh = stage.all_failed().await?;
    for name in COMPONENTS {
        let message = component(&mesh, name)["message"].to_string();
        assert!(message.contains(CAUSE), "{message}");
        assert_eq!(stage.controllers.installed(&stage.mesh.namespace, name).await?, None);
    }
    // Flux retries an install for ever, and Argo CD has minutes to go.
    assert_eq!(condition(&mesh, "Stalled"), &Value::Null);
    // Helm words its error differently in a retry, and from then on it stays the same.
    stage.tried_again(1).await?;
    eventually("the status has the retry's error", || stage.assert_silent()).await?;
    let mark = stage.controllers.plane().audit.mark();
    stage.tried_again(2).await?;
    stage.assert_silent().await?;
    stage.controllers.plane().audit.assert_silent_since(mark).await?;
    assert_never_ready(&statuses, 1, &COMPONENTS).await?;
    sequences.check().await?;

    // The correction does not wait behind the retries.
    stage.publish(&stage.artifacts("1.0.1", "1.0.0")).await?;
    stage.ready_at(2).await?;
    stage.assert_runs("1.0.1", "1.0.0", "hello").await?;
    stage.assert_settled().await
}

async fn failed_upgrade(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let sequences = Sequences::record(stage, "failed_upgrade").await;
    let statuses = stage.watch_status().await;

    stage.publish(&stage.broken_charts("2.0.0", "1.0.0")).await?;
    stage.all_failed().await?;
    // Flux never gives up on a Kustomization.
    let services = SERVICES.map(|(name, _)| name);
    let is_flux = stage.technology == Technology::Flux;
    let mesh = stage.given_up(if is_flux { &services } else { &COMPONENTS }).await?;
    assert!(condition(&mesh, "Ready")["message"].to_string().contains(CAUSE), "{mesh:#}");
    assert_eq!(condition(&mesh, "Reconciling"), &Value::Null);
    assert_eq!(mesh["status"]["lastReadyRevision"], 1);
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;

    let run = stage.command_line().await?.run("status --wait --timeout 0").await?;
    assert!(run.code == 1 && run.stdout.contains(CAUSE), "{run:#?}");
    assert!(run.stderr.contains("has failed and is not retried"), "{run:#?}");
    stage.assert_silent().await?;
    assert_never_ready(&statuses, 2, &COMPONENTS).await?;
    sequences.check().await
}

async fn missing_image(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let sequences = Sequences::record(stage, "missing_image").await;

    // One version for each kind of source, in which only that service's image is missing.
    for (revision, (failing, _)) in (2..).zip(SERVICES) {
        let (version, before) = (format!("{revision}.0.0"), stage.installed(failing).await?);
        let is_its_image = |it: &Artifact| it.content == Content::Image && it.name == failing;
        let mut artifacts = stage.artifacts(&version, &version);
        artifacts.iter_mut().for_each(|it| it.is_broken = is_its_image(it));
        stage.publish(&artifacts).await?;

        let mesh = stage
            .mesh
            .until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(revision.into()))
            .await?;
        let cause = condition(&mesh, "Ready")["message"].to_string();
        assert!(cause.contains(&format!("{failing}-image is not resolved")), "{cause}");
        assert!(cause.contains(&format!("{failing}:{version}")), "{cause}");
        assert_eq!(component(&mesh, failing)["state"], "Resolving");
        assert_eq!(stage.installed(failing).await?, before);
        for (other, _) in SERVICES.iter().filter(|(name, _)| *name != failing) {
            let found = stage.installed(other).await?;
            assert_eq!((&found.chart, &found.image), (&version, &version), "{other}");
        }
        stage.assert_settled().await?;
        if revision == 2 {
            sequences.check().await?;
        }
    }

    // An edit still reaches the service that is held, on the versions that it has.
    stage.mesh.patch_spec(json!({"values": {"oci": {"values": {"greeting": "welcome"}}}})).await?;
    stage.mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(5.into())).await?;
    let found = stage.installed("oci").await?;
    assert_eq!([found.chart, found.image, found.greeting], ["3.0.0", "3.0.0", "welcome"]);
    Ok(())
}

async fn rollback(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    for (revision, chart, image) in [(2, "2.0.0", "1.0.0"), (3, "3.0.0", "3.0.0")] {
        stage.publish(&stage.artifacts(chart, image)).await?;
        stage.ready_at(revision).await?;
    }
    stage.publish(&stage.broken_charts("4.0.0", "3.0.0")).await?;
    stage.all_failed().await?;

    // To what still runs, then to other charts and images, and then to other charts alone.
    for (revision, chart, image) in [(3, "3.0.0", "3.0.0"), (2, "2.0.0", "1.0.0")] {
        stage.mesh.patch_spec(json!({"rollbackTo": revision})).await?;
        stage.ready_at(revision).await?;
        stage.assert_runs(chart, image, "hello").await?;
    }
    let sequences = Sequences::record(stage, "rollback").await;
    stage.mesh.patch_spec(json!({"rollbackTo": 1})).await?;
    stage.ready_at(1).await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_settled().await?;
    sequences.check().await
}

async fn prune(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let disabled = json!({"enabled": false});
    let services: Value = SERVICES.iter().map(|(name, _)| (*name, disabled.clone())).collect();
    stage
        .mesh
        .patch_spec(json!({"values": services, "infraValues": {"gatewayApi": disabled}}))
        .await?;
    let plan = stage.mesh.plan("the plan uninstalls").await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;

    stage.mesh.approve(&plan).await?;
    stage.ready_at(2).await?;
    for name in COMPONENTS {
        assert_eq!(stage.controllers.installed(&stage.mesh.namespace, name).await?, None, "{name}");
    }
    for kind in DELIVERED {
        assert_eq!(stage.controllers.list(kind, &stage.mesh.namespace).await?, [Value::Null; 0]);
    }
    stage.assert_settled().await
}
