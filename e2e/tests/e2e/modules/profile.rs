//! A module as a component of a platform, on the stand-ins for OCM and Flux.

use platform_mesh_e2e::kinds::{HELM_RELEASE, OCI_REPOSITORY, PLATFORM_MESH, RESOURCE};

use super::*;
use crate::scene::{Mesh, NAME, QUICK, assert_quiet, revision_in};

/// The module `db`, and the service `api`, which takes its password as `greeting`.
pub(super) fn with_module(db: &Db<'_>) -> Value {
    let variables = json!({"world": db.world, "size": 20});
    let password = json!({"module": "db", "output": "password", "targetPath": "greeting"});
    json!({"components": {
        "modules": {"db": {"enabled": true, "variables": variables, "stateBackend": "Kubernetes", "serviceAccountName": "provisioner"}},
        "services": {"api": {"enabled": true, "valuesFrom": [password]}},
    }})
}

pub(super) async fn assert_in_no_revision(db: &Db<'_>, text: &str) -> Result<()> {
    let mut secrets = db.cluster.list(SECRET, &db.namespace).await?;
    secrets.retain(|it| it["type"] == "core.platform-mesh.io/revision" && it["immutable"] == true);
    assert!(!secrets.is_empty());
    for secret in secrets {
        let revision = revision_in(&secret)?.to_string();
        assert!(revision.contains("db-outputs") && !revision.contains(text));
    }
    Ok(())
}

#[tokio::test]
async fn a_module_comes_before_its_service_and_is_part_of_rollouts_and_pruning() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let mut mesh = Mesh::prepare(&lab.platform, json!({})).await?;
    lab.jobs.prepare(&mesh.namespace).await?;
    let db = Db::new(&lab.platform.plane, &mesh.namespace, "db")?;
    let versions = [DATABASE, &with_resource("cache", "true")]
        .map(|it| lab.artifacts.add(&[("main.tf", it)]).ok());
    lab.platform.flux.serve("db", json!({"1.0.0": versions[0], "2.0.0": versions[1]}));
    let mut profile = with_module(&db);
    profile["components"]["modules"]["db"]["approval"] = json!({"mode": "Manual"});
    mesh.set_profile(profile.clone()).await?;
    mesh.set_spec(json!({"rollout": {"strategy": "Ordered"}})).await?;
    let without = lab.platform.operator().start().await?;
    mesh.condition("Ready", "InvalidInput", "components.modules.db: needs the operator's flag")
        .await?;
    drop(without);

    let mut operator = lab.platform.operator().args(Jobs::FLAGS).args(QUICK).start().await?;
    let id = db.plan("").await?;
    mesh.state("db", "AwaitingApproval").await?;
    let status = lab.run("status --wait --timeout 2m", 2).await?.stdout;
    assert!(status.contains(&format!("approve module/db -n {}", mesh.namespace)), "{status}");
    assert!(mesh.find(HELM_RELEASE, "api").await?.is_none());
    profile["components"]["modules"]["db"]["approval"]["approvePlan"] = id.into();
    mesh.set_profile(profile.clone()).await?;
    mesh.ready().await?;
    let reference = json!({"kind": "Secret", "name": "db-outputs", "valuesKey": "password", "targetPath": "greeting", "literal": true});
    assert_eq!(mesh.get(HELM_RELEASE, "api").await?["spec"]["valuesFrom"], json!([reference]));
    assert_in_no_revision(&db, &db.output("password").await?).await?;
    assert_quiet(&lab.platform, &mut operator).await?;

    // The service waits for its turn while the module's plan waits for approval.
    lab.platform.ocm.set_version("db-module", "2.0.0");
    db.plan("1 to add").await?;
    mesh.patch_spec(json!({"values": {"api": {"values": {"replicas": 2}}}})).await?;
    mesh.until(PLATFORM_MESH, NAME, "/status/components/0/rollout", Some("Waiting".into())).await?;
    assert!(mesh.get(HELM_RELEASE, "api").await?["spec"]["values"].is_null());
    lab.run("approve module/db --yes", 0).await?;
    mesh.value("api", "replicas", 2).await?;
    mesh.ready().await?;
    assert_eq!(db.made(), "database cache");

    // By default its resources stay, and it gets them back.
    mesh.set_profile(json!({"components": {"services": {"api": {"enabled": true}}}})).await?;
    mesh.approve(&mesh.plan("removes").await?).await?;
    for (kind, name) in [(MODULE, "db"), (OCI_REPOSITORY, "db"), (RESOURCE, "db-module")] {
        mesh.gone(kind, name).await?;
    }
    profile["components"]["modules"]["db"]["deletionPolicy"] = "Delete".into();
    mesh.set_profile(profile).await?;
    db.ready().await?;
    mesh.ready().await?;
    assert_eq!(db.made(), "database cache");

    mesh.set_profile(json!({"components": {"services": {"api": {"enabled": true}}}})).await?;
    mesh.approve(&mesh.plan("uninstalls").await?).await?;
    db.plan("3 to destroy").await?;
    lab.run("approve module/db --yes", 0).await?;
    mesh.gone(OCI_REPOSITORY, "db").await?;
    assert!(db.resources().await?.is_empty());
    mesh.ready().await.map(drop)
}

#[tokio::test]
async fn a_module_in_a_namespace_of_its_own_still_gives_its_outputs_to_a_service() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let mut operator = lab.platform.operator().args(Jobs::FLAGS).args(QUICK).start().await?;
    let mut mesh = Mesh::prepare(&lab.platform, json!({})).await?;
    let db = Db::new(&lab.platform.plane, NAMESPACE, "db")?;
    lab.platform.flux.serve("db", json!({"1.0.0": lab.artifacts.add(&[("main.tf", DATABASE)])?}));
    let mut profile = with_module(&db);
    profile["components"]["modules"]["db"]["deploymentNamespace"] = NAMESPACE.into();
    mesh.set_profile(profile.clone()).await?;
    mesh.set_spec(json!({})).await?;
    mesh.ready().await?;
    assert_eq!(db.get(OCI_REPOSITORY, "db").await?["spec"]["ignore"], ".git/");
    assert_eq!(
        mesh.get(SECRET, "db-outputs").await?["data"],
        db.get(SECRET, "db-outputs").await?["data"]
    );
    assert_quiet(&lab.platform, &mut operator).await?;

    profile["components"]["services"]["api"]["valuesFrom"].take();
    mesh.set_profile(profile).await?;
    mesh.gone(SECRET, "db-outputs").await?;
    assert_eq!(db.jobs().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_module_that_moves_waits_and_goes_on_with_a_copy_of_its_state() -> Result<()> {
    let lab = Lab::without_operator().await?;
    let _operator = lab.platform.operator().args(Jobs::FLAGS).args(QUICK).start().await?;
    let mut mesh = Mesh::prepare(&lab.platform, json!({})).await?;
    lab.jobs.prepare(&mesh.namespace).await?;
    let old = Db::new(&lab.platform.plane, &mesh.namespace, "db")?;
    let new = Db::new(&lab.platform.plane, NAMESPACE, "db")?;
    lab.platform.flux.serve("db", json!({"1.0.0": lab.artifacts.add(&[("main.tf", DATABASE)])?}));
    let mut profile = with_module(&old);
    profile["components"]["services"]["other"] = json!({"enabled": true});
    mesh.set_profile(profile.clone()).await?;
    mesh.set_spec(json!({"approval": {"autoPrune": true}})).await?;
    mesh.ready().await?;

    profile["components"]["modules"]["db"]["deploymentNamespace"] = NAMESPACE.into();
    mesh.set_profile(profile).await?;
    let plan = mesh.plan("without its state").await?;
    let state = old.get(SECRET, &old.state_name()).await?;
    let copy = json!({"metadata": {"labels": state["metadata"]["labels"]}, "data": state["data"]});
    new.create(SECRET, &new.state_name(), copy).await?;
    mesh.approve(&plan).await?;
    new.shows("Contested", "a state that this Module has not made").await?;
    lab.run(&format!("state adopt module/db -n {NAMESPACE} --yes"), 0).await?;
    new.ready().await?;
    mesh.ready().await?;
    assert_eq!(old.made(), "database");
    assert_eq!(old.output("password").await?, new.output("password").await?);
    Ok(())
}
