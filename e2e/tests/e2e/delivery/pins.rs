//! Pins and locks, as OCM, Flux and Argo CD take them.

use anyhow::Result;
use platform_mesh_e2e::kinds::{PLATFORM_MESH, RESOURCE};
use platform_mesh_e2e::{Controllers, RealPlatform};
use serde_json::{Value, json};

use super::stage::*;
use crate::scene::NAME;

on_both! {
    one_service_stays_while_the_platform_moves: Flux, ArgoCd;
    a_hot_fix_of_every_kind_of_chart: Flux, ArgoCd;
}

async fn versions(stage: &Stage<'_, impl Controllers>) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (name, _) in SERVICES {
        let installed = stage.installed(name).await?;
        found.push(format!("{name} {} {}", installed.chart, installed.image));
    }
    Ok(found)
}

async fn one_service_stays_while_the_platform_moves(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.install().await?;
    assert_eq!(stage.command_line().await?.run("pin oci").await?.code, 0);
    stage.publish(&stage.artifacts("2.0.0", "2.1.0")).await?;
    let status = stage.ready_at(2).await?["status"].take();
    assert_eq!(versions(stage).await?, ["git 2.0.0 2.1.0", "helm 2.0.0 2.1.0", "oci 1.0.0 1.0.0"]);
    assert_eq!([&status["version"], &status["pins"][0]["offered"]], ["0.2.0", "2.0.0"]);
    stage.assert_settled().await
}

async fn a_hot_fix_of_every_kind_of_chart(stage: &mut Stage<'_, impl Controllers>) -> Result<()> {
    stage.install().await?;
    let lock = stage.command_line().await?.run("pin --all -o json").await?.json()?;
    stage.publish(&stage.artifacts("2.0.0", "2.0.0")).await?;
    stage.ready_at(2).await?;

    let only_version =
        |(name, pin): (&String, &Value)| (name.clone(), json!({"version": pin["version"]}));
    let pins =
        Value::from_iter(lock["spec"]["pins"].as_object().into_iter().flatten().map(only_version));
    stage.mesh.patch_spec(json!({"pins": pins})).await?;
    stage.ready_at(3).await?;
    stage.assert_runs("1.0.0", "1.0.0", "hello").await?;
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_lock_builds_the_same_releases_on_an_empty_cluster_that_is_offered_newer_ones()
-> Result<()> {
    let first = RealPlatform::with_flux().await?;
    let mut staging = Stage::prepare(&first, Technology::Flux).await?;
    one_service_stays_while_the_platform_moves(&mut staging).await?;
    let lock = staging.command_line().await?.run("pin --all -o json").await?.json()?;

    let second = RealPlatform::with_flux().await?;
    let mut production = Stage::prepare(&second, Technology::Flux).await?;
    // The plain manifests name their namespace.
    second
        .apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
            staging.mesh.namespace
        ))
        .await?;
    production.publish(&production.artifacts("3.0.0", "3.0.0")).await?;
    production.mesh.set_spec(lock["spec"].clone()).await?;
    production.ready_at(1).await?;
    production
        .mesh
        .until(PLATFORM_MESH, NAME, "/status/pins/2/offered", Some("3.0.0".into()))
        .await?;
    assert_eq!(versions(&production).await?, versions(&staging).await?);

    let delivered = async |stage: &Stage<'_, RealPlatform>| {
        let is_delivered = |it: &Value| it[0] != RESOURCE.kind;
        anyhow::Ok(Vec::from_iter(
            stage.mesh.portable().await?.into_iter().filter(is_delivered).map(|it| it[4].clone()),
        ))
    };
    assert_eq!(delivered(&production).await?, delivered(&staging).await?);
    production.assert_settled().await
}
