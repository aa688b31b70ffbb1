//! Approval, versions that settle, and rollback.

use std::time::Duration;

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Operator, Platform, condition};
use serde_json::json;

use crate::scene::*;

/// A Manual platform of `api` and `web`, whose install has been approved.
async fn approved_install(platform: &Platform) -> Result<(Mesh<'_>, Operator)> {
    let operator = platform.operator().args(["--settle-time=2s"]).start().await?;
    let manual = json!({"approval": {"mode": "Manual"}});
    let mesh = Mesh::create(platform, services(&["api", "web"]), manual).await?;
    let install = mesh.plan("4 to add, 0 to change, 0 to remove").await?;
    assert_eq!(mesh.find(HELM_RELEASE, "api").await?, None);
    mesh.approve(&install).await?;
    mesh.ready().await?;
    Ok((mesh, operator))
}

async fn set_replicas(mesh: &Mesh<'_>, replicas: u8) -> Result<()> {
    mesh.patch_spec(values("api", json!({"replicas": replicas}))).await.map(drop)
}

#[tokio::test]
async fn a_waiting_plan_follows_edits_while_the_revision_in_force_is_kept_up() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, operator) = approved_install(&platform).await?;
    set_replicas(&mesh, 2).await?;
    let plan = mesh.plan("").await?;
    assert_eq!((&plan["add"], &plan["change"], &plan["remove"]), (&json!(0), &json!(1), &json!(0)));
    assert_eq!(
        operator.metrics().await?.sum("platform_mesh_operator_plan_waiting", &[]),
        Some(1.0)
    );
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"values": {"replicas": 9}}})).await?;
    mesh.value("api", "replicas", 1).await?;

    // It follows edits, goes away on a revert, and comes back under the same id.
    set_replicas(&mesh, 3).await?;
    assert_ne!(mesh.plan("").await?["id"], plan["id"]);
    set_replicas(&mesh, 1).await?;
    assert_eq!(mesh.ready().await?["status"].get("plan"), None);
    set_replicas(&mesh, 2).await?;
    assert_eq!(mesh.plan("").await?, plan);

    mesh.approve(&json!({"id": "plan-000000000000"})).await?;
    assert_eq!(mesh.plan("is stale and applies nothing").await?, plan);

    Ok(())
}

#[tokio::test]
async fn a_plan_is_approved_by_the_commit_that_names_it() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = approved_install(&platform).await?;
    set_replicas(&mesh, 2).await?;
    let plan = mesh.plan("").await?;

    let commented = platform_mesh_subroutines::base::yaml::to_string(&mesh.profile)
        .replace('\n', " # reviewed\r\n");
    mesh.write_profile(&commented).await?;
    let commit = json!({"metadata": {"annotations": {"commit": "abc"}}, "spec": {"approval": {"approvePlan": plan["id"]}}});
    let (mark, asked) = (platform.audit.mark(), mesh.events("AwaitingApproval").await?.len());
    mesh.patch(PLATFORM_MESH, NAME, commit).await?;
    assert_eq!(mesh.ready().await?["status"]["revision"], 2);
    assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases api"]);
    assert_eq!(mesh.events("AwaitingApproval").await?.len(), asked);

    Ok(())
}

#[tokio::test]
async fn a_used_approval_does_not_match_the_same_change_later() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, _operator) = approved_install(&platform).await?;
    set_replicas(&mesh, 2).await?;
    let plan = mesh.plan("").await?;
    mesh.approve(&plan).await?;
    mesh.ready().await?;

    // A, B, A, B: the approval of the first B is still in the spec.
    set_replicas(&mesh, 1).await?;
    let back = json!({"metadata": {"annotations": {"core.platform-mesh.io/approve-plan": mesh.plan("").await?["id"]}}});
    mesh.patch(PLATFORM_MESH, NAME, back).await?;
    mesh.value("api", "replicas", 1).await?;
    set_replicas(&mesh, 2).await?;
    let again = mesh.plan("").await?;
    assert_ne!(again["id"], plan["id"]);

    Ok(())
}

#[tokio::test]
async fn a_version_is_part_of_a_plan_and_a_restart_is_not() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = approved_install(&platform).await?;
    set_replicas(&mesh, 2).await?;
    mesh.plan("").await?;
    platform.ocm.set_version("web-image", "2.0.0");
    let with_version = mesh.plan("2 to change").await?;
    let id = with_version["id"].as_str().unwrap_or_default();
    assert_eq!(
        mesh.events("AwaitingApproval").await?.iter().filter(|event| event.contains(id)).count(),
        1
    );
    assert_quiet(&platform, &mut operator).await?;
    mesh.approve(&with_version).await?;
    mesh.assert_converged(&mut operator).await?;
    assert_eq!(mesh.revisions().await?, [1, 2]);
    Ok(())
}

#[tokio::test]
async fn versions_that_arrive_one_by_one_make_one_revision() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let names: Vec<String> = (0..20).map(|n| format!("s{n:02}")).collect();
    let mut all: Vec<&str> = names.iter().map(String::as_str).collect();
    all.push("edited");
    let mesh = Mesh::install(&platform, services(&all)).await?;

    let mark = platform.audit.mark();
    for (index, name) in names.iter().enumerate() {
        platform.ocm.set_version(&format!("{name}-image"), "2.0.0");
        tokio::time::sleep(Duration::from_millis(150)).await;
        if index == 10 {
            mesh.patch_spec(values("edited", json!({"replicas": 2}))).await?;
            mesh.value("edited", "replicas", 2).await?;
            assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases edited"]);
        }
    }
    mesh.value("s19", "image/tag", "2.0.0").await?;
    mesh.ready().await?;
    let mut writes = mesh.writes_since(mark).await?;
    writes.sort();
    all.sort_unstable();
    assert_eq!(
        writes,
        all.iter().map(|name| format!("patch helmreleases {name}")).collect::<Vec<_>>()
    );
    assert_eq!(mesh.revisions().await?, [1, 2, 3], "the install, the edit, the versions");
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_rollback_holds_until_its_field_is_removed_and_its_revision_is_kept() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(QUICK).start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    mesh.ready().await?;
    let good = mesh.portable().await?;

    platform.flux.fail("api");
    mesh.state("api", "Failed").await?;
    platform.ocm.set_version("*", "2.0.0");
    mesh.value("api", "image/tag", "2.0.0").await?;
    mesh.until(OCI_REPOSITORY, "api", "/spec/ref/tag", Some(json!("2.0.0"))).await?;
    for replicas in 4..=15 {
        mesh.patch_spec(values("api", json!({"replicas": replicas}))).await?;
        mesh.condition("PruneSubroutine", "Complete", "").await?;
    }
    let kept = mesh.revisions().await?;
    assert_eq!(
        (kept.len(), kept[0], kept[10] - kept[1]),
        (11, 2, 9),
        "ten, and the last that was Ready: {kept:?}"
    );

    let before = mesh.portable().await?;
    mesh.patch_spec(json!({"rollbackTo": 1, "approval": {"mode": "Manual"}})).await?;
    mesh.condition(
        "Ready",
        "InvalidInput",
        &format!("no revision 1; the known ones are 2, {}", kept[1]),
    )
    .await?;
    assert_eq!(mesh.portable().await?, before);

    mesh.patch_spec(json!({"rollbackTo": 2})).await?;
    platform.flux.release("api");
    mesh.becomes(&good).await?;
    mesh.patch_spec(values("api", json!({"replicas": 99}))).await?;
    let status = mesh.ready().await?;
    assert_eq!(status["status"]["revision"], 2);
    assert!(condition(&status, "PlanSubroutine")["message"].to_string().contains("rollbackTo"));
    assert_quiet(&platform, &mut operator).await?;

    // The bad revision does not come back while the way forward waits.
    mesh.patch_spec(json!({"rollbackTo": null})).await?;
    let forward = mesh.plan("2 to change").await?;
    assert_eq!(mesh.portable().await?, good);
    mesh.approve(&forward).await?;
    mesh.assert_converged(&mut operator).await
}
