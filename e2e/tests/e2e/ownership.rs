//! The operator writes and deletes only what is the PlatformMesh's own, and deletes it once.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Credentials, Platform};
use serde_json::{Value, json};

use crate::backup::{Managers, restore};
use crate::command_line::CommandLine;
use crate::scene::*;

fn adopt() -> Value {
    json!({"metadata": {"annotations": {"core.platform-mesh.io/adopt": "true"}}})
}

#[tokio::test]
async fn someone_elses_release_or_source_is_left_alone_until_it_is_adopted() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh = Mesh::create(&platform, services(&["api"]), json!({})).await?;
    let theirs = [
        (
            HELM_RELEASE,
            "db",
            json!({"targetNamespace": "data", "chart": {"spec": {"chart": "db"}}}),
        ),
        (OCI_REPOSITORY, "cache", json!({"url": "oci://theirs/cache", "ref": {"semver": "*"}})),
    ];
    for (kind, name, spec) in &theirs {
        let object = mesh.object(*kind, name, json!({"spec": spec}));
        platform.as_manager("kustomize-controller").apply_object(&object).await?;
    }
    mesh.ready().await?;
    let mark = platform.audit.mark();

    for is_enabled in [true, false] {
        mesh.set_profile(services(if is_enabled { &["api", "cache", "db"] } else { &["api"] }))
            .await?;
        if is_enabled {
            mesh.condition("HelmReleaseSubroutine", "Contested", "/db was made by someone else")
                .await?;
            mesh.condition("OciChartSubroutine", "Contested", "/cache was made by someone else")
                .await?;
            mesh.state("db", "Contested").await?;
            let cli = CommandLine::on(&platform, Credentials::Admin).await?;
            let run = cli.run("plan").await?;
            assert!(
                run.code == 2 && run.stdout.contains("core.platform-mesh.io/adopt=true"),
                "{run:#?}"
            );
            assert_eq!(
                cli.run("plan -o json").await?.json()?["contested"][0]["kind"],
                "HelmRelease"
            );
        }
    }
    mesh.gone(RESOURCE, "db-chart").await?;
    mesh.ready().await?;
    let mut writes = mesh.writes_since(mark).await?;
    writes.retain(|write| !write.contains(" resources "));
    assert_eq!((writes, mesh.revisions().await?), (vec![], vec![1]));

    mesh.set_profile(services(&["api", "cache", "db"])).await?;
    for (kind, name, _) in theirs {
        mesh.patch(kind, name, adopt()).await?;
    }
    mesh.state("cache", "Ready").await?;
    let plan = mesh.plan("/db because its target namespace changes from data").await?;
    assert_eq!(mesh.get(HELM_RELEASE, "db").await?["metadata"]["generation"], 1);
    mesh.approve(&plan).await?;
    mesh.state("db", "Ready").await?;
    assert!(mesh.get(HELM_RELEASE, "db").await?["spec"]["chart"].is_null());
    assert_eq!(mesh.get(OCI_REPOSITORY, "cache").await?["spec"]["ref"].get("semver"), None);
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn someone_elses_resource_is_left_alone_until_it_is_adopted() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::prepare(&platform, services(&["api"])).await?;
    // It asks what the profile asks, and only its labels differ.
    let model =
        Mesh::install(&platform, services(&["api"])).await?.get(RESOURCE, "api-chart").await?;
    let spec = model["spec"]
        .to_string()
        .replace(&model["metadata"]["namespace"].to_string(), &json!(mesh.namespace).to_string());
    let theirs = json!({"metadata": {"annotations": {"artifact": "chart"}}, "spec": serde_json::from_str::<Value>(&spec)?});
    let theirs = platform.apply_object(&mesh.object(RESOURCE, "api-chart", theirs)).await?;
    mesh.set_spec(json!({})).await?;
    mesh.condition("Ready", "Contested", "/api-chart was made by someone else").await?;
    mesh.until(RESOURCE, "api-chart", "/status/conditions/0/status", Some("True".into())).await?;
    tokio::time::sleep(MOMENT).await;
    assert_eq!(mesh.revisions().await?, [0; 0]);
    assert_eq!(
        mesh.get(RESOURCE, "api-chart").await?["metadata"]["labels"],
        theirs["metadata"]["labels"]
    );
    mesh.patch(RESOURCE, "api-chart", adopt()).await?;
    mesh.ready().await.map(drop)
}

#[tokio::test]
async fn a_pruned_release_that_someone_restores_is_not_deleted_again() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "db"])).await?;
    let backup = mesh.get(HELM_RELEASE, "db").await?;
    mesh.patch_spec(json!({"approval": {"autoPrune": true}, "values": {"db": {"enabled": false}}}))
        .await?;
    mesh.gone(RESOURCE, "db-chart").await?;
    mesh.ready().await?;

    let mark = platform.audit.mark();
    restore(&platform, &backup, Managers::Kept).await?;
    restart(&mut operator, 1).await?;
    mesh.condition("PruneSubroutine", "Complete", "so they are not deleted: HelmRelease").await?;
    assert_eq!(mesh.events("NotPruned").await?.len(), 1);
    mesh.patch_spec(json!({"deletionPolicy": "Delete"})).await?;
    mesh.ready().await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.gone(PLATFORM_MESH, NAME).await?;
    mesh.get(HELM_RELEASE, "db").await.map(drop)
}

#[tokio::test]
async fn what_one_platform_mesh_has_taken_over_and_never_written_is_not_free_for_another()
-> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let first = Mesh::install(&platform, services(&["api"])).await?;
    operator.kill();
    for kind in [HELM_RELEASE, OCI_REPOSITORY] {
        let mut entries = first.get(kind, "api").await?["metadata"]["managedFields"].take();
        entries[0]["manager"] = "platform-mesh-deployment".into();
        // A write after the revision would be taken over anew.
        entries[0]["time"] = "2020-01-01T00:00:00Z".into();
        first.patch(kind, "api", json!({"metadata": {"managedFields": entries}})).await?;
    }
    let mut profile = services(&["api"]);
    profile["components"]["deploymentNamespace"] = first.namespace.as_str().into();
    let (second, mark) =
        (Mesh::create(&platform, profile, json!({})).await?, platform.audit.mark());
    operator.restart().await?;

    let holder = format!("belongs to PlatformMesh {}/{NAME}", first.namespace);
    second.condition("HelmReleaseSubroutine", "Contested", &holder).await?;
    assert_eq!(first.writes_since(mark).await?, [""; 0]);
    first.ready().await.map(drop)
}

#[tokio::test]
async fn plan_gives_the_operators_id_although_a_pinned_resource_is_someone_elses() -> Result<()> {
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    let mut spec = mesh.get(RESOURCE, "api-chart").await?["spec"].take();
    spec["resource"]["byReference"]["resource"]["name"] = "theirs".into();
    platform.apply_object(&mesh.object(RESOURCE, "web-chart", json!({"spec": spec}))).await?;

    let pin = json!({"web-chart": {"ociRepository": "oci://registry.example.com/web", "version": "1.0.0"}});
    let values = json!({"web": {"enabled": true}, "api": {"values": {"replicas": 2}}});
    mesh.patch_spec(json!({"approval": {"mode": "Manual"}, "pins": pin, "values": values})).await?;
    let plan = mesh.plan("0 to add, 1 to change").await?;
    let run = CommandLine::on(&platform, Credentials::Admin).await?.run("plan").await?;
    let id = plan["id"].as_str().unwrap_or("no id");
    assert!(
        run.stdout.contains(id) && run.stdout.contains("web-chart was made by someone else"),
        "{run:#?}"
    );
    Ok(())
}
