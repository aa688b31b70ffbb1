//! Other writers: rivals, webhooks, a second PlatformMesh, and users who pause things.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Platform, Webhook, condition, eventually};
use serde_json::json;

use crate::scene::*;

/// Keeps undoing the value `replicas` of the release `api`.
async fn fight(mesh: &Mesh<'_>) -> Result<()> {
    let rival = mesh.platform.as_manager("rival");
    loop {
        if mesh.get(HELM_RELEASE, "api").await?["spec"]["values"]["replicas"] != 9 {
            rival
                .patch(
                    HELM_RELEASE,
                    &mesh.namespace,
                    "api",
                    json!({"spec": {"values": {"replicas": 9}}}),
                )
                .await?;
        }
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
}

async fn contest(span: Duration, most_writes: usize) -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "web"])).await?;

    let (mark, started) = (platform.audit.mark(), Instant::now());
    let watch = async {
        let status = mesh.condition("Ready", "Contested", "field manager \"rival\"").await?;
        let message = condition(&status, "Ready")["message"].to_string();
        assert!(message.contains("/api") && message.contains("spec.values.replicas"), "{message}");
        mesh.patch_spec(values("web", json!({"replicas": 2}))).await?;
        mesh.value("web", "replicas", 2).await?;
        assert_eq!(
            operator.metrics().await?.sum("platform_mesh_operator_contested_objects", &[]),
            Some(1.0)
        );

        tokio::time::sleep(span.saturating_sub(started.elapsed())).await;
        let writes =
            mesh.writes_since(mark).await?.iter().filter(|write| write.ends_with(" api")).count();
        println!("{writes} writes in {:?}", started.elapsed());
        assert!((3..=most_writes).contains(&writes), "{writes} writes");

        mesh.patch_spec(values("api", json!({"wish": "new"}))).await?;
        mesh.value("api", "wish", "new").await?;
        mesh.condition("Ready", "Contested", "rival").await
    };
    tokio::select! {
        ended = fight(&mesh) => ended?,
        watched = watch => drop(watched?),
    }
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_rival_is_named_and_writes_back_off() -> Result<()> {
    contest(Duration::from_secs(7), 6).await
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn a_rival_gets_at_most_eight_writes_in_a_minute() -> Result<()> {
    contest(Duration::from_secs(60), 8).await
}

#[tokio::test]
async fn a_webhook_that_undoes_is_a_contest_and_one_that_adds_defaults_is_not() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api", "web"])).await?;
    let webhook = Webhook::install(&platform, |release| {
        let mut patch = vec![json!({"op": "add", "path": "/spec/interval", "value": "60s"})];
        if release["spec"]["dependsOn"].is_array() {
            patch
                .push(json!({"op": "add", "path": "/spec/dependsOn/0/readyExpr", "value": "true"}));
        }
        if release["spec"]["values"]["replicas"] == 5 {
            patch.push(json!({"op": "add", "path": "/spec/values/replicas", "value": 1}));
        }
        patch
    })
    .await?;

    let mark = platform.audit.mark();
    mesh.edit_profile(|services| services["web"]["dependsOn"] = json!([{"name": "api"}])).await?;
    mesh.until(HELM_RELEASE, "web", "/spec/dependsOn/0/readyExpr", Some(json!("true"))).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/lastReadyRevision", Some(json!(2))).await?;
    assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases web"]);

    let mark = platform.audit.mark();
    mesh.patch_spec(values("api", json!({"replicas": 5}))).await?;
    mesh.condition("Ready", "Contested", "a webhook or another writer").await?;
    assert!(mesh.writes_since(mark).await?.len() <= 5);

    webhook.remove(&platform).await?;
    mesh.value("api", "replicas", 5).await?;
    mesh.edit_profile(|services| services["web"]["dependsOn"] = json!([])).await?;
    for name in ["api", "web"] {
        mesh.patch(HELM_RELEASE, name, json!({"spec": {"interval": "1m"}})).await?;
    }
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn the_first_platform_mesh_keeps_an_object_that_two_want() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let first = Mesh::install(&platform, services(&["api"])).await?;
    let before = first.stored().await?;

    let mut profile =
        profile(json!({"api": service(json!({"replicas": 7})), "own": service(json!({}))}));
    profile["components"]["deploymentNamespace"] = json!(first.namespace);
    let second = Mesh::create(&platform, profile, json!({})).await?;
    second
        .condition(
            "Ready",
            "Contested",
            &format!("belongs to PlatformMesh {}/mesh", first.namespace),
        )
        .await?;
    second.state("own", "Ready").await?;
    assert_quiet(&platform, &mut operator).await?;
    let after = first.stored().await?;
    assert!(before.iter().all(|object| after.contains(object)));

    first.delete(PLATFORM_MESH, NAME).await?;
    second.approve(&second.plan("because its target namespace changes").await?).await?;
    first.value("api", "replicas", 7).await?;
    second.ready().await?;
    assert_quiet(&platform, &mut operator).await
}

#[tokio::test]
async fn what_is_suspended_or_paused_shows_its_drift_and_is_repaired_on_resuming() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "db", "web"])).await?;
    let drift = || json!({"spec": {"values": {"replicas": 9}}});

    let mark = platform.audit.mark();
    mesh.patch_spec(json!({"suspend": true})).await?;
    mesh.condition("Ready", "Suspended", "nothing has drifted").await?;
    mesh.patch(HELM_RELEASE, "api", drift()).await?;
    mesh.condition("Ready", "Suspended", "differs at spec.values.replicas").await?;
    mesh.patch_spec(
        json!({"values": {"web": {"values": {"replicas": 2}}, "new": {"enabled": true}}}),
    )
    .await?;
    mesh.condition("PlanSubroutine", "Suspended", "1 to change").await?;
    mesh.write_profile("components: [").await?;
    mesh.condition("ProfileSubroutine", "InvalidInput", "").await?;
    mesh.write_profile(&mesh.profile.to_string()).await?;
    let writes = platform.audit.writes_since(mark).await?;
    assert!(writes.iter().all(|write| write.subresource == "status"), "{writes:?}");
    mesh.patch_spec(json!({"suspend": null})).await?;
    mesh.value("api", "replicas", 1).await?;
    mesh.value("web", "replicas", 2).await?;
    mesh.ready().await?;

    let annotation =
        |value| json!({"metadata": {"annotations": {"core.platform-mesh.io/reconcile": value}}});
    mesh.patch(HELM_RELEASE, "api", annotation(Some("disabled"))).await?;
    mesh.patch(HELM_RELEASE, "db", json!({"spec": {"suspend": true}})).await?;
    mesh.state("db", "Paused").await?;
    mesh.condition("HelmReleaseSubroutine", "Complete", "api is paused by its annotation").await?;
    let mark = platform.audit.mark();
    mesh.patch(HELM_RELEASE, "api", drift()).await?;
    mesh.patch_spec(
        json!({"values": {"db": {"values": {"replicas": 3}}, "web": {"values": {"replicas": 3}}}}),
    )
    .await?;
    mesh.condition(
        "Ready",
        "Suspended",
        "suspended by field manager \"kubectl-edit\", and the object differs",
    )
    .await?;
    eventually("the drift shows", || async {
        ensure!(
            mesh.state("api", "Paused").await?["message"]
                .to_string()
                .contains("spec.values.replicas")
        );
        Ok(())
    })
    .await?;
    assert_eq!(mesh.writes_since(mark).await?, ["patch helmreleases web"]);

    mesh.patch(HELM_RELEASE, "api", annotation(None)).await?;
    mesh.patch(HELM_RELEASE, "db", json!({"spec": {"suspend": null}})).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn fights_over_a_source_and_over_the_revisions_hold_no_edit_and_are_bounded() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    for _ in 0..4 {
        mesh.until(OCI_REPOSITORY, "api", "/spec/interval", Some(json!("1m0s"))).await?;
        mesh.patch(OCI_REPOSITORY, "api", json!({"spec": {"interval": "9m"}})).await?;
    }
    mesh.condition("OciChartSubroutine", "Contested", "spec.interval").await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    let status = mesh.until(PLATFORM_MESH, NAME, "/status/revision", Some(json!(2))).await?;
    assert!(!condition(&status, "HelmReleaseSubroutine")["message"].to_string().contains("source"));
    assert_eq!(mesh.get(HELM_RELEASE, "api").await?["spec"]["values"]["replicas"], 2);
    mesh.ready().await?;

    let sweep = async {
        loop {
            for number in mesh.revisions().await? {
                mesh.delete(SECRET, &format!("mesh-revision-{number}")).await?;
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    };
    let status: Result<_> = tokio::select! {
        ended = sweep => ended,
        status = mesh.condition("PlanSubroutine", "Contested", "mesh-revision-*") => status,
    };
    assert!(status?["status"]["revision"].as_i64() <= Some(8));
    mesh.assert_converged(&mut operator).await
}
