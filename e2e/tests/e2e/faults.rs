//! A server, network or cache that misbehaves loses no edit and causes no loop.

use std::time::Duration;

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Crds, Fault, Mark, Platform, Requests};
use serde_json::{Value, json};

use crate::scene::*;

fn uids(objects: &[Value]) -> Vec<&Value> {
    objects.iter().filter(|o| o["spec"].is_object()).map(|o| &o["metadata"]["uid"]).collect()
}

#[tokio::test]
async fn failed_writes_and_lost_replies_are_retried() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let mut operator = proxy.operator().start().await?;
    proxy.inject(Requests::reads().times(12), Fault::Status(429));
    let mesh = Mesh::install(&platform, services(&["api"])).await?;

    let faults = [Fault::Status(500), Fault::Status(429), Fault::Cut, Fault::LoseReply];
    for (replicas, fault) in (2..).zip(faults) {
        let rules = [SECRET, HELM_RELEASE, PLATFORM_MESH]
            .map(|kind| proxy.inject(Requests::writes().of(kind).times(1), fault));
        mesh.patch_spec(values("api", json!({"replicas": replicas}))).await?;
        mesh.ready().await?;
        let release = mesh.value("api", "replicas", replicas).await?;
        assert_eq!(release["metadata"]["generation"], replicas, "{fault:?}");
        assert_eq!(rules.map(|rule| rule.hits()), [1; 3], "{fault:?}");
    }
    assert_eq!(mesh.revisions().await?, [1, 2, 3, 4, 5]);

    // The silence lasts until the error is seen, which a retry that succeeds would end at once.
    let silence = proxy.inject(Requests::writes().of(HELM_RELEASE), Fault::Silence);
    mesh.patch_spec(values("api", json!({"replicas": 9}))).await?;
    mesh.condition("Ready", "Error", "no answer in 10s").await?;
    silence.lift();
    mesh.value("api", "replicas", 9).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_cache_that_lags_or_is_not_synced_causes_no_extra_write() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let mut operator = proxy.operator().start().await?;
    let lag = [OCI_REPOSITORY, HELM_RELEASE, SECRET]
        .map(|kind| proxy.inject(Requests::watches().of(kind), Fault::HoldEvents));
    let mesh = Mesh::create(&platform, services(&["api"]), json!({})).await?;
    for replicas in [1, 2, 3] {
        mesh.patch_spec(values("api", json!({"replicas": replicas}))).await?;
        mesh.value("api", "replicas", replicas).await?;
        mesh.condition("HelmReleaseSubroutine", "Complete", "").await?;
    }
    lag.iter().for_each(|rule| rule.lift());
    mesh.ready().await?;
    let mut writes = mesh.writes_since(Mark::START).await?;
    writes.retain(|write| !write.contains("resources"));
    assert_eq!(writes[0], "patch ocirepositories api");
    assert_eq!(writes[1..], ["patch helmreleases api"; 3]);

    // An empty cache must not be read as an empty cluster.
    let (mark, before) = (platform.audit.mark(), mesh.stored().await?);
    for kind in [SECRET, HELM_RELEASE, RESOURCE] {
        let unreadable = proxy.inject(Requests::reads().of(kind), Fault::Status(500));
        restart(&mut operator, 1).await?;
        mesh.condition("Ready", "Error", &format!("cannot read {} objects", kind.kind)).await?;
        unreadable.lift();
        mesh.ready().await?;
    }
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    assert_eq!(mesh.stored().await?, before);
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn watches_that_expire_drop_or_go_silent_miss_nothing() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let mut operator = proxy.operator().start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api", "web"])).await?;

    let mark = platform.audit.mark();
    proxy.cut_watches();
    proxy.inject(Requests::watches().times(4), Fault::Status(429)).wait_hits(4).await?;
    tokio::time::sleep(2 * MOMENT).await;
    platform.audit.assert_silent_since(mark).await?;

    // Unseen, one release is replaced by another of its name, and the profile is edited.
    let dropping = proxy.inject(Requests::watches(), Fault::DropEvents);
    let mut impostor = mesh.object(
        HELM_RELEASE,
        "web",
        json!({"spec": mesh.get(HELM_RELEASE, "web").await?["spec"]}),
    );
    impostor["spec"]["values"]["replicas"] = json!(9);
    mesh.delete(HELM_RELEASE, "web").await?;
    platform.apply_object(&impostor).await?;
    mesh.edit_profile(|services| services["api"]["values"]["replicas"] = json!(2)).await?;
    dropping.wait_hits(3).await?;
    dropping.lift();
    proxy.expire_watches();
    mesh.value("api", "replicas", 2).await?;
    mesh.value("web", "replicas", 1).await?;
    mesh.ready().await?;

    proxy.silence_watches();
    mesh.patch_spec(values("api", json!({"replicas": 3}))).await?;
    mesh.value("api", "replicas", 3).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn an_edit_arrives_after_an_outage() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "web"])).await?;
    let before = mesh.stored().await?;

    platform.plane.stop();
    tokio::time::sleep(Duration::from_secs(15)).await;
    platform.plane.resume().await?;
    platform_mesh_e2e::eventually("the edit is taken", || {
        mesh.patch_spec(values("api", json!({"replicas": 2})))
    })
    .await?;
    mesh.value("api", "replicas", 2).await?;
    assert_eq!(uids(&mesh.stored().await?), uids(&before));
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn a_missing_crd_is_a_named_wait_that_holds_only_its_components() -> Result<()> {
    let platform =
        Platform::with_crds(Crds::Only(&[RESOURCE, OCI_REPOSITORY, HELM_RELEASE])).await?;
    let mut operator = platform.operator().start().await?;
    let profile =
        profile(json!({"api": service(json!({})), "docs": {"enabled": true, "gitRepo": true}}));
    let mesh = Mesh::create(&platform, profile, json!({})).await?;
    mesh.condition("Ready", "Stopped", "the CRD of GitRepository").await?;
    mesh.patch_spec(values("api", json!({"replicas": 2}))).await?;
    mesh.value("api", "replicas", 2).await?;
    assert_eq!(mesh.find(HELM_RELEASE, "docs").await?, None);

    platform.install_crds(&Crds::Small.objects()?).await?;
    mesh.assert_converged(&mut operator).await
}
