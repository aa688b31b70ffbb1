//! Removing components, the guard before that, and deleting the PlatformMesh.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Fault, Platform, Requests};
use serde_json::{Value, json};

use crate::scene::*;

fn without(services: &mut Value, names: &[&str]) {
    services
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|name, _| !names.contains(&&**name)));
}

fn deletions(writes: Vec<String>) -> Vec<String> {
    writes
        .into_iter()
        .filter_map(|write| write.strip_prefix("delete ").map(str::to_owned))
        .collect()
}

#[tokio::test]
async fn a_removal_waits_while_the_rest_goes_on_and_a_mass_removal_waits_whole() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().start().await?;
    let mut mesh =
        Mesh::install(&platform, services(&["a", "b", "c", "d", "e", "f", "keep"])).await?;

    mesh.edit_profile(|all| {
        without(all, &["a"]);
        all["keep"]["values"]["replicas"] = json!(2);
    })
    .await?;
    let plan = mesh.plan("0 to add, 0 to change, 2 to remove").await?;
    mesh.value("keep", "replicas", 2).await?;
    let release = format!("{}/a", mesh.namespace);
    assert_eq!(plan["removals"], json!([release]));
    assert_eq!(
        operator
            .metrics()
            .await?
            .sum("platform_mesh_operator_pending_removal", &[("release", &release)]),
        Some(1.0)
    );
    mesh.get(RESOURCE, "a-chart").await?;

    let mark = platform.audit.mark();
    mesh.approve(&plan).await?;
    mesh.ready().await?;
    let deleted = deletions(mesh.writes_since(mark).await?);
    assert_eq!(
        (deleted.len(), &deleted[..2]),
        (4, &["helmreleases a", "ocirepositories a"].map(String::from)[..])
    );

    mesh.patch_spec(json!({"approval": {"autoPrune": true}})).await?;
    mesh.edit_profile(|all| without(all, &["b"])).await?;
    mesh.gone(RESOURCE, "b-image").await?;
    mesh.gone(RESOURCE, "b-chart").await?;

    let (mark, whole) = (platform.audit.mark(), mesh.profile.clone());
    mesh.set_profile(profile(json!({"keep": service(json!({"replicas": 3}))}))).await?;
    mesh.plan("1 to change, 8 to remove").await?;
    mesh.write_profile("infra: {}").await?;
    mesh.plan("10 to remove").await?;
    mesh.condition("Ready", "AwaitingApproval", "cut short").await?;
    assert_quiet(&platform, &mut operator).await?;
    mesh.set_profile(whole).await?;
    mesh.assert_converged(&mut operator).await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn pruning_goes_in_order_stays_on_record_and_spares_what_is_not_ours() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    platform.flux.hold_uninstall("web");
    let mut operator = proxy.operator().start().await?;
    let mut input = services(&["db", "web", "held", "swapped", "asleep", "keep"]);
    input["components"]["services"]["web"]["dependsOn"] = json!([{"name": "db"}]);
    input["components"]["services"]["asleep"]["suspend"] = json!(true);
    let mut mesh = Mesh::install(&platform, input).await?;
    mesh.until(HELM_RELEASE, "web", "/metadata/finalizers/0", Some(json!("finalizers.fluxcd.io")))
        .await?;
    mesh.patch(HELM_RELEASE, "held", json!({"spec": {"suspend": true}})).await?;

    mesh.edit_profile(|all| without(all, &["db", "web", "held", "swapped", "asleep"])).await?;
    let plan = mesh.plan("10 to remove").await?;
    operator.kill();
    let labels = mesh.get(HELM_RELEASE, "swapped").await?["metadata"]["labels"].take();
    mesh.delete(HELM_RELEASE, "swapped").await?;
    let copy = mesh.object(
        HELM_RELEASE,
        "swapped",
        json!({"metadata": {"labels": labels}, "spec": {"interval": "5m"}}),
    );
    platform.apply_object(&copy).await?;
    let refusal =
        proxy.inject(Requests::writes().of(OCI_REPOSITORY).named("asleep"), Fault::Status(403));
    let mark = platform.audit.mark();
    mesh.approve(&plan).await?;
    operator.restart().await?;

    mesh.condition("PruneSubroutine", "Error", "cannot delete OCIRepository").await?;
    mesh.condition("PruneSubroutine", "Error", "held is not deleted while it is suspended by")
        .await?;
    mesh.condition("PruneSubroutine", "Error", "web is being deleted, and waits for the finalizer")
        .await?;
    assert!(mesh.get(HELM_RELEASE, "db").await?["metadata"]["deletionTimestamp"].is_null());
    let mut asleep = mesh.writes_since(mark).await?;
    asleep.retain(|write| write.ends_with("helmreleases asleep"));
    assert_eq!(asleep, ["delete helmreleases asleep"], "resuming it would install it");

    // They stay on record through another revision and a restart.
    mesh.patch_spec(values("keep", json!({"replicas": 2}))).await?;
    mesh.value("keep", "replicas", 2).await?;
    restart(&mut operator, 1).await?;
    refusal.lift();
    platform.flux.release("web");
    mesh.patch(HELM_RELEASE, "held", json!({"spec": {"suspend": null}})).await?;
    mesh.ready().await?;
    assert_eq!(mesh.get(HELM_RELEASE, "swapped").await?["spec"], copy["spec"]);
    mesh.delete(HELM_RELEASE, "swapped").await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn deleting_the_platform_mesh_orphans_unless_it_is_told_to_delete() -> Result<()> {
    let platform = Platform::start().await?;
    platform.flux.hold_uninstall("web");
    let operator = platform.operator().start().await?;
    let mut input = services(&["db", "web"]);
    input["components"]["services"]["web"]["dependsOn"] = json!([{"name": "db"}]);
    let mesh = Mesh::install(&platform, input).await?;

    let (mark, before) = (platform.audit.mark(), mesh.stored().await?);
    mesh.delete(PLATFORM_MESH, NAME).await?;
    platform_mesh_e2e::eventually("its metrics are gone", || async {
        anyhow::ensure!(
            operator.metrics().await?.sum("platform_mesh_operator_condition", &[]).is_none()
        );
        Ok(())
    })
    .await?;
    mesh.set_spec(json!({"deletionPolicy": "Delete"})).await?;
    assert_eq!(mesh.ready().await?["status"]["revision"], 1);
    assert_eq!(mesh.stored().await?, before);

    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.condition("Ready", "Stopped", "web is being deleted, and waits for the finalizer").await?;
    mesh.state("db", "Removing").await?;
    assert_eq!(deletions(mesh.writes_since(mark).await?), ["helmreleases web"]);
    platform.flux.release("web");
    mesh.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(mesh.stored().await?, [Value::Null; 0]);
    Ok(())
}

#[tokio::test]
async fn argo_applications_are_awaited_paused_planned_and_pruned_like_releases() -> Result<()> {
    let platform = Platform::start().await?;
    platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: argocd}}").await?;
    platform.argocd.fail("web");
    let mut operator = platform.operator().start().await?;
    let mut input = services(&["api", "web"]);
    input["components"]["deploymentTechnology"] = json!("argocd");
    let mut mesh = Mesh::create(&platform, input, json!({})).await?;
    mesh.condition("Ready", "Stopped", "Degraded").await?;
    platform.argocd.release("web");
    mesh.ready().await?;

    let pause =
        |value| json!({"metadata": {"annotations": {"core.platform-mesh.io/reconcile": value}}});
    mesh.patch(APPLICATION, "web", pause(Some("disabled"))).await?;
    mesh.state("web", "Paused").await?;
    let mark = platform.audit.mark();
    mesh.edit_profile(|all| {
        without(all, &["web"]);
        all["api"]["values"] = json!({"on": "1.10"});
    })
    .await?;
    mesh.approve(&mesh.plan("1 to remove").await?).await?;
    mesh.condition("Ready", "Suspended", "web is not deleted while it is paused").await?;
    mesh.state("api", "Ready").await?;
    assert_eq!(mesh.writes_since(mark).await?, ["patch applications api"; 2]);
    mesh.patch(APPLICATION, "web", pause(None)).await?;
    mesh.gone(RESOURCE, "web-chart").await?;
    mesh.ready().await?;
    assert_quiet(&platform, &mut operator).await?;

    // There is one AppProject, so the fresh install has to come after this one.
    let objects = mesh.portable().await?;
    mesh.delete(PLATFORM_MESH, NAME).await?;
    assert_eq!(mesh.fresh_install_of(Value::Null).await?, objects);
    Ok(())
}

#[tokio::test]
async fn a_platform_mesh_under_a_new_name_adopts_and_prunes_and_keeps_its_finalizer() -> Result<()>
{
    let platform = Platform::start().await?;
    let _operator = platform.operator().start().await?;
    let mut mesh = Mesh::prepare(&platform, services(&["api", "web"])).await?;
    let earlier = json!({"spec": {"profileConfigMap": {"name": "mesh-profile"}}});
    platform.apply_object(&mesh.object(PLATFORM_MESH, "earlier", earlier)).await?;
    platform.wait_ready(&mesh.namespace, "earlier").await?;
    mesh.delete(PLATFORM_MESH, "earlier").await?;

    let mark = platform.audit.mark();
    mesh.set_spec(json!({"approval": {"autoPrune": true}, "deletionPolicy": "Delete"})).await?;
    mesh.ready().await?;
    assert_eq!(mesh.writes_since(mark).await?, [""; 0]);
    mesh.edit_profile(|all| without(all, &["web"])).await?;
    mesh.gone(RESOURCE, "web-chart").await?;
    assert_eq!(mesh.find(HELM_RELEASE, "web").await?, None);

    // As `kubectl replace` does, without moving the generation.
    mesh.patch(PLATFORM_MESH, NAME, json!({"metadata": {"finalizers": null}})).await?;
    mesh.until(
        PLATFORM_MESH,
        NAME,
        "/metadata/finalizers/0",
        Some(json!(platform_mesh_api::FINALIZER)),
    )
    .await?;
    mesh.delete(PLATFORM_MESH, NAME).await?;
    mesh.gone(PLATFORM_MESH, NAME).await?;
    assert_eq!(mesh.portable().await?, [Value::Null; 0]);
    Ok(())
}
