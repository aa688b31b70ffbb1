//! Each component's record outlasts restarts, restores, the trimming of history and the loss of a revision.

use platform_mesh_e2e::condition;
use platform_mesh_e2e::kinds::SECRET;

use super::*;
use crate::backup::{Managers, restore};

#[tokio::test]
async fn a_soak_time_and_a_timeout_go_on_across_restarts() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({"soak": "4s", "timeout": "4s"})).await?;
    platform.flux.queue("api");
    publish(&mesh, "2.0.0", "").await?;
    // No operator lives for as long as either time.
    for _ in 0..40 {
        restart(&mut operator, 1).await?;
        tokio::time::sleep(MOMENT).await;
        if mesh.get(PLATFORM_MESH, NAME).await?["status"]["rollout"]["phase"] == "Halted" {
            break;
        }
    }
    operator.kill();
    members(&mesh, "api=Failed db=Done other=Done web=Waiting").await.map(drop)
}

#[tokio::test]
async fn a_halt_and_the_way_back_outlast_the_trimming_of_history() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({})).await?;
    mesh.patch_spec(json!({"revisionHistoryLimit": 1})).await?;
    platform.flux.fail("other");
    mesh.state("other", "Failed").await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    phase(&mesh, 2, "Complete").await?;
    platform.ocm.set_version("web-image", "1.1.0");
    phase(&mesh, 3, "Complete").await?;
    platform.flux.fail("api");
    mesh.patch_spec(values("api", json!({"replicas": 3}))).await?;
    phase(&mesh, 4, "Halted").await?;
    mesh.patch_spec(values("db", json!({"replicas": 2}))).await?;
    phase(&mesh, 5, "Halted").await?;
    mesh.gone(SECRET, "mesh-revision-4").await?;

    restart(&mut operator, 1).await?;
    mesh.patch_spec(json!({"rollout": {"onFailure": "Rollback"}})).await?;
    mesh.value("api", "replicas", 2).await?;
    mesh.value("db", "replicas", 2).await.map(drop)
}

#[tokio::test]
async fn a_halt_and_a_rollback_outlast_the_loss_of_their_revision() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = None;
    for (on_failure, lost, expected) in
        [("Halt", 2, "failed and is not retried"), ("Rollback", 3, "is tried again only after")]
    {
        for is_restarted in [false, true] {
            drop(operator.take());
            let (mesh, started) = start(&platform, json!({"onFailure": on_failure})).await?;
            let operator = operator.insert(started);
            publish(&mesh, "2.0.0", "api").await?;
            mesh.condition("Stalled", "Stopped", expected).await?;
            let before = upgrades(&mesh).await?;
            if is_restarted {
                operator.kill();
            }
            mesh.delete(SECRET, &format!("mesh-revision-{lost}")).await?;
            mesh.delete(SECRET, "mesh-revision-progress").await?;
            if is_restarted {
                operator.restart().await?;
            }
            let last = lost + 1 + i64::from(is_restarted && on_failure == "Halt");
            mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(last.into())).await?;
            mesh.condition("Stalled", "Stopped", expected).await?;
            phase(
                &mesh,
                last,
                if on_failure == "Halt" {
                    "Halted"
                } else if is_restarted {
                    "Complete"
                } else {
                    "RolledBack"
                },
            )
            .await?;
            let mark = platform.audit.mark();
            restart(operator, 1).await?;
            tokio::time::sleep(MOMENT).await;
            assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
            assert_eq!(
                (upgrades(&mesh).await?, image_of(&mesh, "web").await?),
                (before, "1.0.0".into())
            );
            mesh.delete(PLATFORM_MESH, NAME).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_restore_waits_for_the_progress_and_still_drops_a_waiting_components_value() -> Result<()>
{
    let platform = Platform::start().await?;
    let (mut mesh, mut operator) = start(&platform, json!({"soak": "1h"})).await?;
    mesh.edit_profile(|all| {
        all["db"]["values"]["replicas"] = 2.into();
        all["api"]["values"] = json!({});
    })
    .await?;
    members(&mesh, "api=Waiting db=Soaking").await?;
    operator.kill();
    let mut backup = Vec::new();
    for (kind, name) in
        [(HELM_RELEASE, "api"), (PLATFORM_MESH, NAME), (SECRET, "mesh-revision-progress")]
    {
        backup.push(mesh.get(kind, name).await?);
        mesh.delete(kind, name).await?;
    }
    for object in &backup[..2] {
        restore(&platform, object, Managers::Replaced).await?;
    }
    operator.restart().await?;
    mesh.condition("Ready", "Stopped", "-revision-progress").await?;
    restore(&platform, &backup[2], Managers::Replaced).await?;
    members(&mesh, "api=Waiting db=Soaking").await?;
    mesh.value("api", "replicas", 1).await?;
    mesh.patch_spec(json!({"rollout": {"soak": null}})).await?;
    mesh.until(HELM_RELEASE, "api", "/spec/values/replicas", None).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_service_that_was_suspended_from_the_start_gets_its_turn() -> Result<()> {
    let platform = Platform::start().await?;
    let (mesh, mut operator) = start(&platform, json!({})).await?;
    let late = json!({"enabled": true, "suspend": true});
    let pin = json!({"ociRepository": "registry.example.com/late", "version": "1.0.0"});
    mesh.patch_spec(json!({"values": {"late": late}, "pins": {"late-chart": pin}})).await?;
    mesh.state("late", "Suspended").await?;
    mesh.patch_spec(json!({"values": {"late": {"suspend": null}}})).await?;
    mesh.state("late", "Ready").await?;
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn keep_and_forbid_count_when_a_removal_has_its_turn() -> Result<()> {
    let platform = Platform::start().await?;
    platform.flux.use_finalizer();
    let (mesh, _operator) = start(&platform, json!({})).await?;
    platform.flux.queue("db");
    mesh.patch_spec(
        json!({"values": {"db": {"values": {"replicas": 2}}, "other": {"enabled": false}}}),
    )
    .await?;
    mesh.approve(&mesh.plan("uninstalls").await?).await?;
    mesh.condition("PruneSubroutine", "Stopped", "after the rollout").await?;
    mesh.patch_spec(json!({"values": {"other": {"removal": "Forbid"}}})).await?;
    mesh.condition("PruneSubroutine", "InvalidInput", "`removal: Forbid` rules that out").await?;
    platform.flux.release("db");
    let complete =
        mesh.until(PLATFORM_MESH, NAME, "/status/rollout/phase", Some("Complete".into())).await?;
    assert_eq!(condition(&complete, "PruneSubroutine")["reason"], "InvalidInput");

    mesh.patch_spec(json!({"values": {"other": {"removal": "Keep"}}})).await?;
    mesh.gone(HELM_RELEASE, "other").await?;
    mesh.ready().await?;
    assert_eq!(platform.flux.uninstalled(), [""; 0]);
    Ok(())
}

#[tokio::test]
#[cfg_attr(not(previous_release), ignore = "needs PREVIOUS_RELEASE")]
async fn the_previous_releases_rollout_halt_and_rollback_go_on() -> Result<()> {
    let previous = platform_mesh_e2e::previous_release()?;
    for (state, settings, broken) in [
        ("rollout", json!({"soak": "1h"}), ""),
        ("halt", json!({}), "api"),
        ("rollback", json!({"onFailure": "Rollback"}), "api"),
    ] {
        let platform = Platform::start().await?;
        let launch = platform.operator().binary(previous.clone()).with_default_trust();
        let (mesh, operator) = start_with(&platform, launch, settings).await?;
        publish(&mesh, "2.0.0", broken).await?;
        let reached = async || match state {
            "rollout" => members(&mesh, "api=Waiting db=Soaking other=Soaking web=Waiting").await,
            "halt" => members(&mesh, "api=Failed db=Done other=Done web=Waiting").await,
            _ => phase(&mesh, 3, "RolledBack").await,
        };
        reached().await?;
        operator.terminate().await?;
        let before = upgrades(&mesh).await?;
        let mut operator = platform.operator().args(QUICK).start().await?;
        mesh.patch_spec(json!({"values": {"other": {"values": {"replicas": 2}}}, "rollout": {"maxParallel": 9}})).await?;
        mesh.value("other", "replicas", 2).await?;
        restart(&mut operator, 1).await?;
        assert_eq!(
            (upgrades(&mesh).await?, image_of(&mesh, "web").await?),
            (before, "1.0.0".into())
        );

        mesh.patch_spec(json!({"rollout": {"soak": null, "onFailure": "Rollback"}})).await?;
        if state == "rollout" {
            mesh.ready().await?;
        } else {
            mesh.condition("Stalled", "Stopped", "is tried again only after").await?;
            assert_eq!([image_of(&mesh, "db").await?, image_of(&mesh, "api").await?], ["1.0.0"; 2]);
        }
    }
    Ok(())
}
