//! Which installed objects count, and what the operator does where it cannot see them. No Pod runs here.

use anyhow::Result;
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Controllers, Credentials, Mark, Platform, RealPlatform};
use serde_json::json;

use super::data::{WIDGET, crd_of, object, with};
use super::stage::*;
use crate::scene::NAME;

with_objects! {
    health_checks_name_conditions_and_leave_objects_out: Flux, ArgoCd;
}

async fn health_checks_name_conditions_and_leave_objects_out(
    stage: &mut Stage<'_, impl Controllers>,
) -> Result<()> {
    stage.controllers.install_crds(&[crd_of(WIDGET)]).await?;
    let widgets = [&object(WIDGET, "gate"), &object(WIDGET, "spare")];
    stage.install_with(with(&widgets, json!({})), json!({})).await?;
    let set = async |stage: &Stage<'_, _>, name, type_: &str, status: &str| {
        let conditions = json!([{"type": type_, "status": status, "reason": "NoAddress"}]);
        stage.mesh.patch(WIDGET, name, json!({"status": {"conditions": conditions}})).await
    };
    set(stage, "spare", "Stalled", "True").await?;
    stage.names("db", "/spare has stalled: NoAddress").await?;
    stage.mesh.state("db", "Degraded").await?;

    let checks = json!([
        {"kind": "Widget", "condition": "Programmed"},
        {"kind": "Widget", "name": "spare", "ignore": true},
    ]);
    stage.edit(with(&widgets, json!({"healthChecks": checks}))).await?;
    stage.names("db", "/gate does not have Programmed=True").await?;
    set(stage, "gate", "Programmed", "True").await?;
    stage.ready_at(2).await?;
    stage.assert_settled().await
}

#[tokio::test]
async fn a_kind_that_may_not_be_read_is_unknown_and_its_rule_is_named() -> Result<()> {
    let platform = Platform::start().await?;
    platform.flux.run_helm(&platform.plane).await?;
    let mut stage = Stage::prepare(&platform, Technology::Flux).await?;
    platform.install_crds(&[crd_of(WIDGET)]).await?;
    stage.limit_claims_to(&["*"]).await?;
    stage.install_with(with(&[&object(WIDGET, "gate")], json!({})), json!({})).await?;
    let rule = r#"{apiGroups: ["example.com"], resources: [widgets], verbs: [list, watch]}"#;
    let unknown = format!(
        "Widget.example.com objects is unknown, because the operator lacks the rule {rule}"
    );
    stage.names("db", &unknown).await?;
    stage.assert_settled().await
}

#[tokio::test]
async fn a_tenant_learns_nothing_of_objects_outside_its_namespace() -> Result<()> {
    let platform = Platform::start().await?;
    platform.flux.run_helm(&platform.plane).await?;
    let launch = platform.operator().with_default_trust();
    let mut stage = Stage::with_operator(&platform, Technology::Flux, launch).await?;
    platform.install_crds(&[crd_of(WIDGET)]).await?;
    // The stand-in runs Helm with all rights, as an admin's binding would allow.
    let (other, mut theirs) = (stage.mesh.second_namespace().await?, object(WIDGET, "theirs"));
    theirs["metadata"]["namespace"] = other.as_str().into();
    let data = object(VOLUME_CLAIM, "data");
    stage.install_with(with(&[&theirs, &data], json!({})), json!({})).await?;
    let stalled = json!([{"type": "Stalled", "status": "True", "reason": "TheirSecret"}]);
    platform.patch(WIDGET, &other, "theirs", json!({"status": {"conditions": stalled}})).await?;
    stage.names("db", "is unknown, because a tenant may reach only its namespace").await?;
    stage.assert_settled().await?;
    assert!(!stage.ready_at(1).await?.to_string().contains("TheirSecret"));

    stage.edit(with(&[&theirs], json!({}))).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?).await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    let writes = platform.audit.writes_since(Mark::START).await?;
    assert!(writes.iter().all(|write| write.namespace == stage.mesh.namespace), "{writes:?}");
    Ok(())
}

/// Flux reaches the test's own server through the Secret `runtime`, as it would another cluster.
async fn through_a_kubeconfig(
    platform: &RealPlatform,
    flags: Vec<String>,
) -> Result<Stage<'_, RealPlatform>> {
    let stage =
        Stage::with_operator(platform, Technology::Flux, platform.plane().operator().args(flags))
            .await?;
    let kubeconfig = std::fs::read_to_string(platform.plane().kubeconfig(Credentials::Admin)?)?;
    let secret = stage.mesh.object(SECRET, "runtime", json!({"stringData": {"value": kubeconfig}}));
    platform.apply_object(&secret).await?;
    Ok(stage)
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_a_remote_runtime_is_watched_and_guarded() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let kubeconfig = platform.plane().kubeconfig(Credentials::Operator)?;
    let flags = vec![
        format!("--remote-runtime-kubeconfig={}", kubeconfig.display()),
        "--remote-runtime-infra-secret-name=runtime".into(),
        "--remote-runtime-infra-secret-key=value".into(),
    ];
    let mut stage = through_a_kubeconfig(&platform, flags).await?;
    platform.install_crds(&[crd_of(WIDGET)]).await?;
    let (gate, data) = (object(WIDGET, "gate"), object(VOLUME_CLAIM, "data"));
    stage.install_with(with(&[&gate, &data], json!({})), json!({})).await?;
    stage.mesh.delete(WIDGET, "gate").await?;
    stage.mesh.state("db", "Degraded").await?;
    stage.edit(with(&[], json!({}))).await?;
    stage.mesh.approve(&stage.mesh.plan("the plan deletes PersistentVolumeClaim").await?).await?;
    stage.deleted(VOLUME_CLAIM, "data").await?;
    stage.ready_at(3).await?;
    stage.assert_settled().await
}

#[tokio::test]
#[cfg_attr(not(controller_binaries), ignore = "needs CONTROLLER_BINARIES")]
async fn on_real_flux_data_stays_on_a_cluster_that_only_flux_reaches() -> Result<()> {
    let platform = RealPlatform::with_flux().await?;
    let mut stage = through_a_kubeconfig(&platform, Vec::new()).await?;
    let spec = json!({"kubeConfig": {"secretRef": {"name": "runtime"}}});
    let remote = json!({"overlay": {"HelmRelease": {"spec": spec}}});
    stage.install_with(with(&[&object(VOLUME_CLAIM, "data")], remote.clone()), json!({})).await?;
    stage.names("db", "is unknown, because the operator has no kubeconfig").await?;
    stage.edit(with(&[], remote)).await?;
    stage.ready_at(2).await?;
    stage.assert_settled().await?;
    assert!(stage.uid_of(VOLUME_CLAIM, "data").await?.is_some());
    assert!(stage.mesh.get(PLATFORM_MESH, NAME).await?["status"]["plan"].is_null());
    Ok(())
}
