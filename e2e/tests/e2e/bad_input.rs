//! Bad input is named, changes nothing, and shows no value.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::*;
use platform_mesh_e2e::{Cluster, OPERATOR_USER, Platform, condition, eventually};
use serde_json::{Value, json};

use crate::scene::*;

const PASSWORD: &str = "hunter2-hunter2";

async fn assert_password_not_shown(mesh: &Mesh<'_>, log: &str) -> Result<()> {
    let events = Value::from(mesh.platform.list(EVENT, &mesh.namespace).await?).to_string();
    let status = mesh.get(PLATFORM_MESH, NAME).await?["status"].to_string();
    for (place, text) in [("an event", &*events), ("the status", &status), ("the log", log)] {
        assert!(!text.contains(PASSWORD), "{place} shows a value");
    }
    Ok(())
}

#[tokio::test]
async fn a_broken_empty_missing_or_forbidden_profile_changes_nothing() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(["--log-level=trace"]).start().await?;
    let mut mesh = Mesh::install(&platform, services(&["api", "web"])).await?;
    mesh.patch_spec(json!({"approval": {"autoPrune": true}})).await?;
    mesh.ready().await?;
    let before = mesh.stored().await?;

    // A new PlatformMesh gives its profile a moment to follow.
    let early = Mesh::prepare(&platform, json!({})).await?;
    early.set_spec(json!({"profileConfigMap": {"name": "late"}})).await?;
    early.condition("Ready", "Stopped", "does not exist yet").await?;

    let service = |body: &str| {
        format!("components:\n  services:\n    api:\n      enabled: true\n      {body}\n")
    };
    for (text, named) in [
        (service(&format!("values: {{password: \"{PASSWORD}")), "profile.yaml line 5"),
        (
            service(&format!("values: {{password: \"{{{{ .port }}}}{{{{ {PASSWORD}\"}}")),
            "line 5: components.services.api.values.password",
        ),
        (service(&format!("values: {PASSWORD}")), "components.services.api.values: must be a map"),
        (service("dependsOn: [{name: api}]"), "cycle: api -> api"),
        (String::new(), "the file is empty"),
    ] {
        mesh.write_profile(&text).await?;
        let status = mesh.condition("Ready", "InvalidInput", named).await?;
        assert_eq!(condition(&status, "Stalled")["status"], "True");
        assert_eq!(status["status"]["revision"], 1);
        assert_password_not_shown(&mesh, &operator.log()).await?;
    }
    early.condition("Ready", "InvalidInput", "does not exist").await?;
    early.delete(PLATFORM_MESH, NAME).await?;
    assert_quiet(&platform, &mut operator).await?;
    mesh.delete(CONFIG_MAP, "mesh-profile").await?;
    mesh.condition("Ready", "InvalidInput", "mesh-profile, does not exist").await?;
    assert_quiet(&platform, &mut operator).await?;

    let groups = DELIVERED
        .into_iter()
        .chain([PLATFORM_MESH, CRD])
        .filter_map(|kind| kind.api_version.split('/').next());
    let rules = json!([
        {"apiGroups": groups.collect::<Value>(), "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets", "events"], "verbs": ["*"]},
    ]);
    bind_operator(&platform, rules).await?;
    restart(&mut operator, 1).await?;
    mesh.condition("Ready", "Error", "forbidden").await?;
    assert_eq!(mesh.stored().await?, before);

    // The revision stays in force all the while.
    mesh.patch(HELM_RELEASE, "api", json!({"spec": {"values": {"replicas": 9}}})).await?;
    mesh.value("api", "replicas", 1).await?;

    mesh.edit_profile(|services| services["api"]["values"]["replicas"] = json!(2)).await?;
    bind_operator(&platform, json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]))
        .await?;
    mesh.value("api", "replicas", 2).await?;
    eventually("the workloads are read again", || async {
        let status = mesh.ready().await?["status"].to_string();
        anyhow::ensure!(!status.contains("lacks the rule"), "{status}");
        Ok(())
    })
    .await?;
    mesh.assert_converged(&mut operator).await
}

/// Leaves the operator with only these rules.
pub async fn bind_operator(platform: &Platform, rules: Value) -> Result<()> {
    let (api_version, metadata) = (CLUSTER_ROLE.api_version, json!({"name": "limited"}));
    let role = json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "limited"},
        "subjects": [{"kind": "User", "name": OPERATOR_USER}],
    });
    platform.apply_object(&role).await?;
    platform.apply_object(&binding).await?;
    if platform.find(CLUSTER_ROLE_BINDING, "", OPERATOR_USER).await?.is_some() {
        platform.delete(CLUSTER_ROLE_BINDING, "", OPERATOR_USER).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_release_that_the_server_refuses_fails_alone_and_its_values_stay_hidden() -> Result<()> {
    let platform = Platform::start().await?;
    let mut operator = platform.operator().args(["--log-level=trace"]).start().await?;
    let mesh = Mesh::install(&platform, services(&["api", "web"])).await?;
    platform
        .apply(
            "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-passwords}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [helm.toolkit.fluxcd.io], apiVersions: ['*'], operations: [UPDATE], resources: [helmreleases]}
  validations:
  - expression: '!has(object.spec.values.password)'
    messageExpression: \"'use a Secret for ' + object.spec.values.password\"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-passwords}
spec: {policyName: no-passwords, validationActions: [Deny]}
",
        )
        .await?;
    platform
        .apply_object(&mesh.object(HELM_RELEASE, "probe", json!({"spec": {"suspend": true}})))
        .await?;
    eventually("the policy is in force", || async {
        let patch = json!({"spec": {"values": {"password": "x"}}});
        ensure!(platform.patch(HELM_RELEASE, &mesh.namespace, "probe", patch).await.is_err());
        Ok(())
    })
    .await?;

    mesh.delete(HELM_RELEASE, "probe").await?;

    let both = json!({"api": {"values": {"password": PASSWORD}}, "web": {"values": {"replicas": 2}, "owner": "shop"}});
    mesh.patch_spec(json!({"values": both})).await?;
    mesh.condition("Ready", "Error", "use a Secret for <value>").await?;
    mesh.condition("ProfileSubroutine", "Complete", "spec.values.web.owner: is ignored").await?;
    mesh.state("api", "Failed").await?;
    mesh.value("web", "replicas", 2).await?;
    assert_password_not_shown(&mesh, &operator.log()).await?;

    mesh.patch_spec(json!({"values": {"api": null}})).await?;
    mesh.assert_converged(&mut operator).await
}

#[tokio::test]
async fn an_object_that_cannot_be_read_harms_only_itself() -> Result<()> {
    let platform = Platform::start().await?;
    let odd = Mesh::prepare(&platform, services(&["api"])).await?;
    let too_deep = (0..150).fold(json!(1), |inner, _| json!({"a": inner}));
    for (kind, name) in [(PLATFORM_MESH, NAME), (HELM_RELEASE, "deep")] {
        let object = odd.object(kind, name, json!({"spec": {"values": too_deep}}));
        // The server takes it; reading the answer fails here as it would in the operator.
        assert!(
            platform
                .apply_object(&object)
                .await
                .is_err_and(|error| Cluster::refusal(&error).is_none())
        );
    }
    let mut operator = platform.operator().start().await?;
    let mesh = Mesh::install(&platform, services(&["api"])).await?;
    eventually("it is reported", || async {
        let events = odd.events("InvalidInput").await?;
        ensure!(
            events.iter().any(|message| message.contains("the spec cannot be read")),
            "{events:?}"
        );
        Ok(())
    })
    .await?;

    platform
        .json_patch(
            PLATFORM_MESH,
            &odd.namespace,
            NAME,
            json!([{"op": "remove", "path": "/spec/values"}]),
        )
        .await?;
    odd.ready().await?;
    mesh.assert_converged(&mut operator).await
}
