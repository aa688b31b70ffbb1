//! Manifests and feature toggles through edits, drift and mistakes.

use std::fs;

use anyhow::{Result, ensure};
use platform_mesh_e2e::condition;
use platform_mesh_e2e::kcp::SYSTEM_WORKSPACE;
use platform_mesh_e2e::kcp::kinds::{
    API_EXPORT, AUTHENTICATION, IDENTITY_PROVIDER, WORKSPACE, WORKSPACE_TYPE,
};
use platform_mesh_e2e::kinds::CONFIG_MAP;
use serde_json::json;

use super::*;

const HASHES: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: hashes}
data:
  core.platform-mesh.io: {{ .apiExportCorePlatformMeshIoIdentityHash }}
  system.platform-mesh.io: {{ .apiExportSystemPlatformMeshIoIdentityHash }}
";

/// The variables of newer manifests.
const NEWER: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: newer}
data:
  claim: {{ .userClaim }}
  host: "{{ .baseDomainWithPort }}"
  webhook: {{ if .featureDisableIDPWebhook }}none{{ else }}some{{ end }}
  ca: "{{ index . "idpregistration-mutator.webhooks.core.platform-mesh.io.ca-bundle" }}"
"#;

on_both! { kcp_follows_the_manifests_and_the_spec; }

async fn kcp_follows_the_manifests_and_the_spec(flavour: Flavour) -> Result<()> {
    let mut scene = Scene::example(flavour).await?;
    scene.kcp.install().await?;
    let folder = scene.manifest("kcp/01-platform-mesh-system");
    let export = "{apiVersion: apis.kcp.io/v1alpha2, kind: APIExport, metadata: {name: system.platform-mesh.io}}";
    fs::write(folder.join("system.yaml"), export)?;
    fs::write(folder.join("a-user.yaml"), HASHES)?;
    fs::write(folder.join("newer.yaml"), NEWER)?;
    fs::write(folder.join("embed.go"), "package kcp")?;
    let mut operator = scene.operator().args(["--user-claim=sub"]).start().await?;
    scene.ready().await?;
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE).await?;
    for (name, hash) in
        system.get(CONFIG_MAP, "default", "hashes").await?["data"].as_object().context("no data")?
    {
        assert_eq!(system.get(API_EXPORT, "", name).await?["status"]["identityHash"], *hash);
    }

    let ca = BASE64_STANDARD.encode(scene.secret("security-operator-ca-secret", "ca.crt").await?);
    assert_eq!(
        system.get(CONFIG_MAP, "default", "newer").await?["data"],
        json!({"claim": "sub", "host": "portal.localhost:8443", "webhook": "some", "ca": ca})
    );

    toggles_go_on_and_off(&scene, &system).await?;
    a_missing_folder_or_a_file_that_is_not_read_removes_nothing(&scene, &system).await?;
    extras_are_made_and_workspaces_kept(&scene).await?;
    mistakes_are_named_and_change_nothing(&scene, &system).await?;
    a_refused_identity_provider_holds_only_wait(&scene, &system).await?;
    edits_wait_for_approval_and_drift_does_not(&scene, &system).await?;
    assert_eq!(scene.kcp.refusals().await?, [""; 0]);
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

async fn a_missing_folder_or_a_file_that_is_not_read_removes_nothing(
    scene: &Scene,
    system: &Cluster,
) -> Result<()> {
    let absent = "feature-enable-provider-permissions";
    scene.edit(toggles(&[absent, TOUR])).await?;
    scene.shows("FeatureToggleSubroutine", "InvalidInput", absent).await?;
    assert_eq!(pages(system).await?, json!(["home", "tour", "users"]));

    let (tour, moved) = (scene.manifest("features").join(TOUR), scene.manifest("moved"));
    fs::rename(&tour, &moved)?;
    scene.edit(toggles(&[TOUR])).await?;
    scene.shows("FeatureToggleSubroutine", "InvalidInput", TOUR).await?;
    assert_eq!(pages(system).await?, json!(["home", "tour", "users"]));
    fs::rename(&moved, &tour)?;

    // An earlier release read every file, and has this one on record.
    let inventory = "platform-mesh-kcp-inventory";
    let record = scene.secret(inventory, "inventory.json").await?.replace("tour.yaml", "tour.txt");
    scene.edit(json!({"suspend": true})).await?;
    scene.shows("Ready", "Suspended", "").await?;
    let file = tour.join("01-platform-mesh-system/tour.yaml");
    fs::rename(&file, file.with_extension("txt"))?;
    fs::write(tour.join("empty.yaml"), "")?;
    scene
        .platform
        .patch(SECRET, NAMESPACE, inventory, json!({"stringData": {"inventory.json": record}}))
        .await?;
    scene.edit(json!({"suspend": false})).await?;
    scene.shows("FeatureToggleSubroutine", "Complete", "tour.txt").await?;
    assert_eq!(pages(system).await?, json!(["home", "tour", "users"]));
    fs::rename(file.with_extension("txt"), &file)?;
    scene.edit(toggles(&[])).await?;
    scene.ready().await.map(drop)
}

async fn extras_are_made_and_workspaces_kept(scene: &Scene) -> Result<()> {
    let root = scene.kcp.workspace("root").await?;
    let team = json!({"path": "root:team", "type": {"name": "later", "path": "root"}});
    let pathless = json!({"path": "root:pathless", "type": {"name": "universal", "path": ""}});
    let binding = json!({"workspaceTypePath": "root:orgs", "export": "toys", "path": "root:team"});
    scene
        .edit(json!({"kcp": {"extraWorkspaces": [team, pathless], "extraDefaultAPIBindings": [binding]}}))
        .await?;
    let mesh = scene.shows("WaitSubroutine", "Stopped", "WorkspaceType later").await?;
    assert_eq!(condition(&mesh, "ProvidersecretSubroutine")["reason"], "Complete");
    let waits = condition(&mesh, "WaitSubroutine")["message"].to_string();
    assert!(waits.contains("extraDefaultAPIBindings[0]: workspace root:team"), "{waits}");

    root.apply(
        "{apiVersion: tenancy.kcp.io/v1alpha1, kind: WorkspaceType, metadata: {name: later}, spec: {}}",
    )
    .await?;
    let mesh = scene.ready().await?;
    assert_eq!(mesh["status"]["kcpWorkspaces"][3], json!({"name": "root:team", "phase": "Ready"}));
    let orgs = root.get(WORKSPACE_TYPE, "", "orgs").await?;
    assert_eq!(
        orgs["spec"]["defaultAPIBindings"][1],
        json!({"export": "toys", "path": "root:team"})
    );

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
        scene.replace(&home, broken)?;
        poke().await?;
        scene.shows(SETUP, "InvalidInput", "01-platform-mesh-system/home.yaml").await?;
    }
    let tour = scene.manifest("features").join(TOUR).join("01-platform-mesh-system/tour.yaml");
    let own = fs::read_to_string(&tour)?;
    scene.replace(&tour, &good.replace("pages", "other"))?;
    scene.replace(&home, &good)?;
    scene.edit(toggles(&[TOUR])).await?;
    scene.shows("FeatureToggleSubroutine", "InvalidInput", "desired twice").await?;
    scene.edit(toggles(&[])).await?;
    scene.ready().await?;
    scene.replace(&tour, &own)?;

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
    poke().await?;
    scene.shows("Ready", "Stopped", "domain-certificate").await?;
    set_ca(domain["data"]["ca.crt"].clone()).await?;

    scene.ready().await?;

    assert_eq!(scene.kcp.writes().await?, before);
    assert_eq!(pages(system).await?, json!(["home", "users"]));
    let authentication =
        scene.kcp.workspace("root").await?.get(AUTHENTICATION, "", "orgs-authentication").await?;
    assert_eq!(authentication["spec"]["jwt"][0]["issuer"]["audiences"], json!(["id-of-portal"]));
    Ok(())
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
