//! Manifests and feature toggles through edits, drift, mistakes and an outage.

use std::fs;
use std::time::Instant;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::SYSTEM_WORKSPACE;
use platform_mesh_e2e::kcp::kinds::{AUTHENTICATION, IDENTITY_PROVIDER, WORKSPACE, WORKSPACE_TYPE};
use platform_mesh_e2e::kinds::HELM_RELEASE;
use platform_mesh_e2e::{condition, eventually_within};
use serde_json::json;

use super::*;

const SETUP: &str = "KcpsetupSubroutine";
const TOUR: &str = "feature-enable-getting-started";

#[tokio::test]
async fn kcp_follows_the_manifests_and_the_spec() -> Result<()> {
    let mut scene = Scene::example().await?;
    scene.kcp.install().await?;
    let mut operator = scene.operator().start().await?;
    scene.ready().await?;
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE)?;

    toggles_go_on_and_off(&scene, &system).await?;
    extras_are_made_and_workspaces_kept(&scene).await?;
    mistakes_are_named_and_change_nothing(&scene, &system).await?;
    an_outage_holds_no_release(&scene, Outage::Down).await?;
    a_refused_identity_provider_holds_only_wait(&scene, &system).await?;
    edits_wait_for_approval_and_drift_does_not(&scene, &system).await?;
    assert_eq!(scene.kcp.refusals(), [""; 0]);
    scene.assert_silent(&mut operator).await?;

    let url = json!({"spec": {"remoteConfiguration": {"url": "https://rival.example.com"}}});
    let fight = async {
        loop {
            system.as_manager("rival").patch(CONTENT, "", "home", url.clone()).await?;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        failed = fight => failed,
        contested = scene.shows(SETUP, "Contested", "rival") => contested.map(drop),
    }
}

async fn pages(system: &Cluster) -> Result<Value> {
    Ok(system.list(CONTENT, "").await?.iter().map(|it| it["metadata"]["name"].clone()).collect())
}

async fn toggles_go_on_and_off(scene: &Scene, system: &Cluster) -> Result<()> {
    let users = json!({"apiVersion": CONTENT.api_version, "kind": CONTENT.kind, "metadata": {"name": "users"}});
    system.apply_object(&users).await?;
    for (names, expected, webhooks) in [
        (&[TOUR, "feature-enable-marketplace-org"][..], json!(["home", "tour", "users"]), 1),
        (
            &[TOUR, "feature-disable-contentconfigurations", "feature-disable-idp-webhook"],
            json!(["users"]),
            0,
        ),
        (&[TOUR], json!(["home", "tour", "users"]), 1),
        (&["feature-of-tomorrow", "../kcp"], json!(["home", "users"]), 1),
    ] {
        scene.edit(toggles(names)).await?;
        scene.ready().await?;
        assert_eq!(pages(system).await?, expected, "{names:?}");
        assert_eq!(system.list(VALIDATING_WEBHOOK, "").await?.len(), webhooks, "{names:?}");
    }
    scene.shows("FeatureToggleSubroutine", "Complete", "feature-of-tomorrow").await.map(drop)
}

async fn extras_are_made_and_workspaces_kept(scene: &Scene) -> Result<()> {
    let root = scene.kcp.workspace("root")?;
    let team = json!({"path": "root:team", "type": {"name": "later", "path": "root"}});
    let binding = json!({"workspaceTypePath": "root:orgs", "export": "toys", "path": "root:team"});
    scene
        .edit(json!({"kcp": {"extraWorkspaces": [team], "extraDefaultAPIBindings": [binding]}}))
        .await?;
    let mesh = scene.shows("WaitSubroutine", "Stopped", "WorkspaceType later").await?;
    assert_eq!(condition(&mesh, "ProvidersecretSubroutine")["reason"], "Complete");
    let orgs = root.get(WORKSPACE_TYPE, "", "orgs").await?;
    assert_eq!(
        orgs["spec"]["defaultAPIBindings"][1],
        json!({"export": "toys", "path": "root:team"})
    );

    root.apply(
        "{apiVersion: tenancy.kcp.io/v1alpha1, kind: WorkspaceType, metadata: {name: later}}",
    )
    .await?;
    let mesh = scene.ready().await?;
    assert_eq!(mesh["status"]["kcpWorkspaces"][2], json!({"name": "root:team", "phase": "Ready"}));

    scene.edit(json!({"kcp": null})).await?;
    scene.shows(SETUP, "Complete", "Workspace team").await?;
    root.get(WORKSPACE, "", "team").await?;
    let orgs = root.get(WORKSPACE_TYPE, "", "orgs").await?;
    assert!(orgs["spec"]["defaultAPIBindings"][1].is_null());
    Ok(())
}

async fn mistakes_are_named_and_change_nothing(scene: &Scene, system: &Cluster) -> Result<()> {
    let (home, tree) =
        (scene.manifest("kcp/01-platform-mesh-system/home.yaml"), scene.manifest("kcp"));
    let (good, before) = (fs::read_to_string(&home)?, scene.kcp.writes().await?);
    // Files are read again each minute, and on any edit.
    let mut replicas = 0..;
    let mut poke = || scene.edit(json!({"values": {"portal": {"values": {"n": replicas.next()}}}}));
    for broken in ["{{ if }}", "a: [", "kind: {{ .typo }}", "just: words"] {
        fs::write(&home, broken)?;
        poke().await?;
        scene.shows(SETUP, "InvalidInput", "01-platform-mesh-system/home.yaml").await?;
    }
    let tour = scene.manifest("features").join(TOUR).join("01-platform-mesh-system/tour.yaml");
    let own = fs::read_to_string(&tour)?;
    fs::write(&tour, good.replace("pages", "other"))?;
    fs::write(&home, good)?;
    scene.edit(toggles(&[TOUR])).await?;
    scene.shows("FeatureToggleSubroutine", "InvalidInput", "wanted twice").await?;
    scene.edit(toggles(&[])).await?;
    scene.ready().await?;
    fs::write(&tour, own)?;

    fs::rename(&tree, scene.manifest("moved"))?;
    poke().await?;
    scene.shows(SETUP, "InvalidInput", &tree.display().to_string()).await?;
    fs::rename(scene.manifest("moved"), &tree)?;

    let domain = scene.platform.get(SECRET, NAMESPACE, "domain-certificate").await?;
    let set_ca = |ca| {
        scene.platform.patch(
            SECRET,
            NAMESPACE,
            "domain-certificate",
            json!({"data": {"ca.crt": ca}}),
        )
    };
    set_ca(Value::Null).await?;
    scene.shows("Ready", "Stopped", "domain-certificate").await?;
    set_ca(domain["data"]["ca.crt"].clone()).await?;

    scene.kcp.set_unavailable(SYSTEM_WORKSPACE, true)?;
    let mesh = scene.shows(SETUP, "Stopped", "Unavailable").await?;
    assert_eq!(mesh["status"]["kcpWorkspaces"][0]["phase"], "Unavailable");
    scene.kcp.set_unavailable(SYSTEM_WORKSPACE, false)?;
    scene.ready().await?;

    assert_eq!(scene.kcp.writes().await?, before);
    assert_eq!(pages(system).await?, json!(["home", "users"]));
    let authentication =
        scene.kcp.workspace("root")?.get(AUTHENTICATION, "", "orgs-authentication").await?;
    assert_eq!(authentication["spec"]["jwt"][0]["issuer"]["audiences"], json!(["id-of-portal"]));
    Ok(())
}

async fn an_outage_holds_no_release(scene: &Scene, outage: Outage) -> Result<()> {
    scene.kcp.set_outage(Some(outage));
    let edit_arrives = async |value: String, limit| {
        let started = Instant::now();
        // The toggle makes the operator write to kcp, before it knows that kcp is away.
        let mut spec = toggles(&[TOUR]);
        spec["values"] = json!({"portal": {"values": {"n": value}}});
        scene.edit(spec).await?;
        let arrived = || async {
            let release = scene.platform.get(HELM_RELEASE, NAMESPACE, "portal").await?;
            ensure!(release["spec"]["values"]["n"] == *value);
            Ok(())
        };
        eventually_within(Duration::from_secs(limit), "the edit arrives", arrived).await?;
        eprintln!("{value}: the edit took {:?}", started.elapsed());
        anyhow::Ok(())
    };
    edit_arrives(format!("{outage:?}, unnoticed"), 15).await?;
    edit_arrives(format!("{outage:?}, behind a request"), 15).await?;
    scene.shows(SETUP, "Stopped", &scene.kcp.url()).await?;
    edit_arrives(format!("{outage:?}, noticed"), 5).await?;
    scene.kcp.set_outage(None);
    scene.edit(toggles(&[])).await?;
    scene.ready().await.map(drop)
}

#[tokio::test]
#[cfg_attr(not(long_tests), ignore = "needs LONG_TESTS")]
async fn a_kcp_that_goes_silent_holds_no_release() -> Result<()> {
    let mut scene = Scene::example().await?;
    scene.kcp.install().await?;
    let _operator = scene.operator().start().await?;
    scene.ready().await?;
    an_outage_holds_no_release(&scene, Outage::Silent).await
}

/// The policy plays security-operator's webhook, which fails until that has its kubeconfig.
async fn a_refused_identity_provider_holds_only_wait(
    scene: &Scene,
    system: &Cluster,
) -> Result<()> {
    let policy = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: closed}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ['*'], apiVersions: ['*'], resources: [identityproviderconfigurations], operations: [UPDATE]}
  validations: [{expression: 'false', message: not serving yet}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: closed}
spec: {policyName: closed, validationActions: [Deny]}";
    system.apply(policy).await?;
    let refuses = || async {
        ensure!(system.patch(IDENTITY_PROVIDER, "", "welcome", json!({})).await.is_err());
        Ok(())
    };
    eventually("the policy is in force", refuses).await?;
    scene.edit(json!({"exposure": {"port": 443}})).await?;
    let mesh = scene.shows("WaitSubroutine", "Stopped", "not serving yet").await?;
    assert_eq!(condition(&mesh, "ProvidersecretSubroutine")["reason"], "Complete");

    system.apply(&policy.replace("'false'", "'true'")).await?;
    scene.ready().await.map(drop)
}

async fn edits_wait_for_approval_and_drift_does_not(scene: &Scene, system: &Cluster) -> Result<()> {
    let home_is_at = async |domain: &str| {
        let check = || async {
            let spec = system.get(CONTENT, "", "home").await?["spec"].to_string();
            ensure!(spec.contains(domain), "{spec}");
            Ok(())
        };
        eventually(domain, check).await
    };
    scene
        .edit(
            json!({"approval": {"mode": "Manual"}, "exposure": {"baseDomain": "new.example.com"}}),
        )
        .await?;
    let mesh = scene.shows("Ready", "AwaitingApproval", "").await?;
    system.delete(CONTENT, "", "home").await?;
    home_is_at("portal.localhost").await?;

    scene.edit(json!({"approval": {"approvePlan": mesh["status"]["plan"]["id"]}})).await?;
    home_is_at("new.example.com").await?;

    scene.edit(json!({"suspend": true})).await?;
    scene.shows("Ready", "Suspended", "").await?;
    system.delete(CONTENT, "", "home").await?;
    scene.shows(SETUP, "Suspended", "home").await?;
    assert!(system.find(CONTENT, "", "home").await?.is_none());
    scene.edit(json!({"suspend": false})).await?;
    home_is_at("new.example.com").await?;
    scene.ready().await.map(drop)
}
