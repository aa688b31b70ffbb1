//! A platform comes back from a backup, or etcd goes back in time.

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Credentials, Platform, Recorder, Tool, output, repository};
use serde_json::{Value, json};

use crate::backup::{Managers, restore};
use crate::scene::*;

/// Manual mode, at revision 3. The removal of `old` waits, and `asleep` is suspended.
async fn platform_with_a_waiting_plan(platform: &Platform) -> Result<(Mesh<'_>, Value)> {
    let mut input = services(&["api", "asleep", "old"]);
    input["components"]["services"]["asleep"]["suspend"] = true.into();
    let mut mesh = Mesh::install(platform, input).await?;
    for (key, value) in [("password", "hunter2"), ("user", "shop")] {
        mesh.edit_profile(|all| all["api"]["values"][key] = value.into()).await?;
        mesh.value("api", key, value).await?;
    }
    mesh.patch_spec(json!({"approval": {"mode": "Manual"}, "values": {"old": {"enabled": false}}}))
        .await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(3.into())).await?;
    let plan = mesh.plan("the plan uninstalls").await?;
    Ok((mesh, plan))
}

fn on<'a>(platform: &'a Platform, mesh: &Mesh<'_>) -> Mesh<'a> {
    Mesh { platform, namespace: mesh.namespace.clone(), profile: mesh.profile.clone() }
}

async fn specs(mesh: &Mesh<'_>) -> Result<Vec<Value>> {
    let objects = [mesh.backup(OCI_REPOSITORY).await?, mesh.backup(HELM_RELEASE).await?].concat();
    Ok(objects.iter().map(|object| object["spec"].clone()).collect())
}

#[tokio::test]
async fn the_manual_restores_a_platform_onto_an_empty_cluster() -> Result<()> {
    let (first, second) = tokio::try_join!(Platform::start(), Platform::start())?;
    let _operators =
        (first.operator().args(QUICK).start().await?, second.operator().args(QUICK).start().await?);
    let (mesh, plan) = platform_with_a_waiting_plan(&first).await?;
    first
        .apply_object(&mesh.object(
            OCM_COMPONENT,
            "platform-mesh",
            json!({"spec": {"semver": "1.0.0"}}),
        ))
        .await?;

    second
        .apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
            mesh.namespace
        ))
        .await?;

    let page = fs::read_to_string(repository().join("docs/backup.md"))?;
    let scripts =
        Vec::from_iter(page.split("```sh\n").skip(1).filter_map(|it| it.split("```").next()));
    assert_eq!(scripts.len(), 2, "one makes the backup, and one restores it");
    let (kubectl, folder) =
        (Tool::Kubectl.command().await?, first.plane.sandbox.directory("backup")?);
    for (script, platform) in scripts.into_iter().zip([&first, &second]) {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}\n{script}")])
            .current_dir(&folder);
        shell
            .env("KUBECTL", kubectl.get_program())
            .env("KUBECONFIG", platform.plane.kubeconfig(Credentials::Admin)?);
        shell.env("HOME", &folder).env("NAMESPACE", &mesh.namespace).env("NAME", NAME);
        output(&mut shell)?;
    }

    let restored = on(&second, &mesh);
    assert_eq!(restored.plan("the plan uninstalls").await?, plan);
    restored.state("api", "Ready").await?;
    assert_eq!(specs(&restored).await?, specs(&mesh).await?);
    restored.get(OCM_COMPONENT, "platform-mesh").await?;
    restored.approve(&plan).await?;
    restored.gone(HELM_RELEASE, "old").await?;
    restored.ready().await.map(drop)
}

#[tokio::test]
async fn in_any_order_nothing_moves_and_later_edits_arrive() -> Result<()> {
    let (first, second) = tokio::try_join!(Platform::start(), Platform::start())?;
    let _first_operator = first.operator().args(QUICK).start().await?;
    let mut operator = second.operator().args(["--settle-time=10s"]).start().await?;
    second.ocm.set_version("*", "2.0.0");
    let (input, delivered) =
        ([CONFIG_MAP, PLATFORM_MESH], [RESOURCE, OCI_REPOSITORY, HELM_RELEASE]);
    let cases = [
        ([&delivered[..], &[SECRET], &input], Managers::Replaced),
        ([&[SECRET], &delivered, &input], Managers::Stripped),
        ([&input, &delivered, &[SECRET]], Managers::Stripped),
        ([&input, &[SECRET], &delivered], Managers::Replaced),
        ([&delivered, &input, &[SECRET]], Managers::Kept),
    ];
    // One after the other they would take minutes.
    let case = async |(order, managers): ([&[Kind]; 3], Managers)| {
        let (mesh, _) = platform_with_a_waiting_plan(&first).await?;
        let restored = restore_in_order(&mesh, &second, order.concat(), managers).await;
        later_edits_arrive(restored?).await.with_context(|| format!("{order:?} {managers:?}"))
    };
    futures::future::try_join_all(cases.map(case)).await?;
    assert_quiet(&second, &mut operator).await
}

async fn restore_in_order<'a>(
    mesh: &Mesh<'_>,
    platform: &'a Platform,
    order: Vec<Kind>,
    managers: Managers,
) -> Result<Mesh<'a>> {
    let (restored, versions) =
        (on(platform, mesh), Recorder::start(platform, &[OCI_REPOSITORY, HELM_RELEASE]).await);
    platform
        .apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
            mesh.namespace
        ))
        .await?;
    for kind in order {
        for (index, object) in mesh.backup(kind).await?.iter().enumerate() {
            // The operator gets time to do the wrong thing after each kind, and each older revision.
            if index == 0 || kind == SECRET {
                tokio::time::sleep(MOMENT).await;
            }
            restore(platform, object, managers).await?;
        }
    }
    restored.plan("the plan uninstalls").await?;
    restored.state("asleep", "Suspended").await?;
    let expected = specs(mesh).await?;
    for object in versions
        .versions()
        .await?
        .iter()
        .filter(|it| it["metadata"]["namespace"] == *mesh.namespace)
    {
        assert!(expected.contains(&object["spec"]), "it has moved: {object:#}");
    }
    assert_eq!(restored.revisions().await?, [1, 2, 3]);
    Ok(restored)
}

async fn later_edits_arrive(mut mesh: Mesh<'_>) -> Result<()> {
    mesh.edit_profile(|all| {
        all["api"] = json!({"enabled": true, "values": {"user": "shop"}});
        all["asleep"]["suspend"] = false.into();
    })
    .await?;
    mesh.patch_spec(json!({"deletionPolicy": "Delete"})).await?;
    // The plan grows when the new versions have settled.
    mesh.approve(&mesh.plan("0 to add, 4 to change, 2 to remove").await?).await?;
    mesh.ready().await?;
    assert_eq!(mesh.get(HELM_RELEASE, "api").await?["spec"]["values"], json!({"user": "shop"}));
    assert!(mesh.get(HELM_RELEASE, "asleep").await?["spec"]["suspend"].is_null());
    for (kind, name) in [
        (HELM_RELEASE, "old"),
        (OCI_REPOSITORY, "old"),
        (RESOURCE, "old-chart"),
        (RESOURCE, "api-image"),
    ] {
        assert_eq!(mesh.find(kind, name).await?, None);
    }

    // The suspension that it has just lifted does not make it lift someone's pause.
    mesh.patch(HELM_RELEASE, "asleep", json!({"spec": {"suspend": true}})).await?;
    mesh.state("asleep", "Paused").await?;
    mesh.patch(HELM_RELEASE, "asleep", json!({"spec": {"suspend": null}})).await?;

    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(mesh.stored().await?, [Value::Null; 0]);
    Ok(())
}

#[tokio::test]
async fn a_teardown_removes_what_was_restored_and_never_written() -> Result<()> {
    let (first, second) = tokio::try_join!(Platform::start(), Platform::start())?;
    let _operators =
        (first.operator().args(QUICK).start().await?, second.operator().args(QUICK).start().await?);
    let (mesh, _) = platform_with_a_waiting_plan(&first).await?;
    mesh.patch_spec(json!({"deletionPolicy": "Delete"})).await?;
    second.flux.use_finalizer();
    second.flux.queue("api");
    let order = vec![SECRET, RESOURCE, OCI_REPOSITORY, HELM_RELEASE, CONFIG_MAP, PLATFORM_MESH];
    let mark = second.audit.mark();
    let restored = restore_in_order(&mesh, &second, order, Managers::Replaced).await?;
    assert_eq!(restored.writes_since(mark).await?, [""; 0]);

    restored.delete(PLATFORM_MESH, NAME).await?;
    restored
        .condition(
            "Ready",
            "Stopped",
            "/api was restored, and Flux can uninstall a release only after",
        )
        .await?;
    second.flux.release("api");
    restored.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(restored.stored().await?, [Value::Null; 0]);
    Ok(())
}

#[tokio::test]
async fn an_etcd_that_goes_back_in_time_takes_the_platform_with_it() -> Result<()> {
    let platform = Platform::start().await?;
    let operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api"])).await?;
    let (backed_up, snapshot) = (mesh.stored().await?, platform.plane.snapshot().await?);
    mesh.set_profile(services(&["api", "cache", "web"])).await?;
    mesh.patch_spec(json!({"exposure": {"port": 443}})).await?;
    mesh.state("web", "Ready").await?;
    mesh.ready().await?;

    let (mark, before) = (platform.audit.mark(), passes(&operator).await?);
    platform.plane.restore(&snapshot).await?;
    wait_passes(&operator, before + 1.0).await?;
    // Longer than the longest wait between two tries of a watch.
    tokio::time::sleep(Duration::from_secs(8)).await;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    assert_eq!(mesh.stored().await?, backed_up);
    assert_eq!(mesh.events("StateRebuilt").await?, [""; 0]);

    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    mesh.value("api", "replicas", 2).await?;
    assert_eq!(mesh.revisions().await?, [1, 2]);
    Ok(())
}

#[tokio::test]
async fn without_its_newest_revision_a_platform_is_rebuilt_and_no_older_one_comes_back()
-> Result<()> {
    let (first, second) = tokio::try_join!(Platform::start(), Platform::start())?;
    let _operators =
        (first.operator().args(QUICK).start().await?, second.operator().start().await?);
    let (mesh, _) = platform_with_a_waiting_plan(&first).await?;
    second
        .apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
            mesh.namespace
        ))
        .await?;
    for kind in [SECRET, HELM_RELEASE, OCI_REPOSITORY, RESOURCE, CONFIG_MAP, PLATFORM_MESH] {
        for object in
            mesh.backup(kind).await?.iter().filter(|it| it["metadata"]["name"] != "mesh-revision-3")
        {
            restore(&second, object, Managers::Kept).await?;
        }
    }
    let (restored, mark) = (on(&second, &mesh), second.audit.mark());
    restored.condition("Ready", "Stopped", "waits for the Secret of revision 3").await?;
    restored
        .patch(
            PLATFORM_MESH,
            NAME,
            json!({"metadata": {"annotations": {"core.platform-mesh.io/revision": "3"}}}),
        )
        .await?;
    assert_eq!(
        restored.condition("PlanSubroutine", "AwaitingApproval", "the plan uninstalls").await?["status"]
            ["revision"],
        4
    );
    assert_eq!(restored.writes_since(mark).await?, [""; 0]);
    Ok(())
}
