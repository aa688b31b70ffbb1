//! Kubeconfigs, their rights and their tokens, from the first to the last day.

use anyhow::{Result, ensure};
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use platform_mesh_e2e::kcp::SYSTEM_WORKSPACE;
use platform_mesh_e2e::kcp::kinds::API_EXPORT;
use platform_mesh_e2e::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CONFIG_MAP, SERVICE_ACCOUNT};
use serde_json::json;

use super::*;

const SECRETS: &str = "ProvidersecretSubroutine";
const CORE: &str = "core.platform-mesh.io";

#[tokio::test]
async fn credentials_are_scoped_renewed_and_revoked() -> Result<()> {
    let mut scene = Scene::example().await?;
    scene.kcp.install().await?;
    let mut operator = scene.operator().start().await?;
    scene.ready().await?;
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE)?;

    someone_elses_secret_is_left_alone(&scene).await?;
    nothing_is_revoked_without_approval(&scene, &system).await?;
    rights_follow_the_export(&scene, &system).await?;
    tokens_are_renewed_whatever_the_state(&scene, &system, &mut operator).await?;

    scene.ready().await?;
    drop(operator);
    let _operator = the_go_operators_credentials_are_adopted(&scene, &system).await?;

    scene.edit(json!({"deletionPolicy": "Delete"})).await?;
    scene.ready().await?;
    scene.platform.delete(PLATFORM_MESH, NAMESPACE, NAME).await?;
    let gone = || async {
        ensure!(scene.platform.list(PLATFORM_MESH, "").await?.is_empty());
        Ok(())
    };
    eventually("the PlatformMesh is gone", gone).await?;
    assert_eq!(leftovers(&scene, &system, "").await?, [""; 0]);
    assert!(scene.platform.find(SECRET, NAMESPACE, "platform-mesh-kcp-inventory").await?.is_none());
    system.get(API_EXPORT, "", CORE).await.map(drop)
}

fn connections(entries: Value) -> Value {
    json!({"kcp": {"providerConnections": entries}})
}

fn scoped(secret: &str, export: &str) -> Value {
    json!({"secret": secret, "path": SYSTEM_WORKSPACE, "apiExportNames": [export]})
}

/// What the operator made for connections and still exists, with `part` in its name.
async fn leftovers(scene: &Scene, system: &Cluster, part: &str) -> Result<Vec<String>> {
    let mut objects = scene.platform.list(SECRET, "").await?;
    objects.retain(|it| {
        it["data"]["kubeconfig"].is_string() && it["metadata"]["name"] != "kcp-webhook-secret"
    });
    for kind in [SERVICE_ACCOUNT, CLUSTER_ROLE, CLUSTER_ROLE_BINDING] {
        objects.extend(system.list(kind, "").await?);
    }
    objects.retain(|it| {
        it["metadata"]["managedFields"].to_string().contains("platform-mesh-operator")
    });
    let names = objects.iter().map(|it| it["metadata"]["name"].to_string());
    Ok(names.filter(|name| name.contains(part)).collect())
}

async fn someone_elses_secret_is_left_alone(scene: &Scene) -> Result<()> {
    let metadata = json!({"namespace": NAMESPACE, "name": "theirs"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "x"}});
    let secret = scene.platform.apply_object(&secret).await?;
    let extra = |entries: Value| scene.edit(json!({"kcp": {"extraProviderConnections": entries}}));
    let entry = || json!([{"secret": "theirs", "path": "root", "adminAuth": true}]);
    extra(entry()).await?;
    scene.shows(SECRETS, "Contested", "theirs was made by someone else").await?;
    extra(Value::Null).await?;
    scene.approve_revocation().await?;
    scene.ready().await?;
    assert_eq!(scene.platform.get(SECRET, NAMESPACE, "theirs").await?, secret);

    extra(entry()).await?;
    let adopt = json!({"metadata": {"annotations": {"core.platform-mesh.io/adopt": "true"}}});
    scene.platform.patch(SECRET, NAMESPACE, "theirs", adopt).await?;
    scene.ready().await?;
    scene.kubeconfig("theirs").await?;

    // A restore has replaced its field managers, and it is revoked all the same.
    scene
        .platform
        .patch(SECRET, NAMESPACE, "theirs", json!({"metadata": {"managedFields": [{}]}}))
        .await?;
    extra(Value::Null).await?;
    scene.approve_revocation().await?;
    scene.ready().await?;
    assert_eq!(scene.platform.find(SECRET, NAMESPACE, "theirs").await?, None);
    Ok(())
}

async fn nothing_is_revoked_without_approval(scene: &Scene, system: &Cluster) -> Result<()> {
    let iam = scene.log_in("iam-service-kubeconfig").await?;
    answers(&iam, CONTENT, 200).await?;
    let slice = |secret, admin| json!({"secret": secret, "path": SYSTEM_WORKSPACE, "endpointSliceName": CORE, "adminAuth": admin});
    let outside =
        json!({"secret": "outside", "path": "root:not-yet", "adminAuth": true, "external": true});
    let entries =
        [json!({"secret": "bad"}), slice("sliced", false), slice("sliced-admin", true), outside];
    let before = leftovers(scene, system, "").await?;
    scene.edit(connections(json!(entries))).await?;
    scene.shows("ProfileSubroutine", "InvalidInput", "providerConnections[0]").await?;
    scene.edit(connections(json!(entries[1..]))).await?;
    scene.shows("PlanSubroutine", "AwaitingApproval", "and 7 more").await?;
    assert_eq!(leftovers(scene, system, "").await?, before);
    scene.approve_revocation().await?;

    let server = async |name| {
        anyhow::Ok(scene.kubeconfig(name).await?["clusters"][0]["cluster"]["server"].to_string())
    };
    let written = || async {
        ensure!(
            server("outside").await?
                == r#""https://kcp.api.portal.localhost:8443/clusters/root:not-yet""#
        );
        for name in ["sliced", "sliced-admin"] {
            let server = server(name).await?;
            ensure!(
                server.contains(&format!("{FRONT}/services/apiexport/")) && server.contains(CORE),
                "{server}"
            );
        }
        let left = leftovers(scene, system, "-kubeconfig").await?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    };
    eventually("the good ones are written, and the defaults revoked", written).await?;
    answers(&iam, CONTENT, 401).await
}

async fn rights_follow_the_export(scene: &Scene, system: &Cluster) -> Result<()> {
    scene.edit(connections(json!([scoped("toys", "toys")]))).await?;
    scene.approve_revocation().await?;
    scene.shows(SECRETS, "Stopped", "APIExport toys").await?;
    let claim = async |resource: &str| {
        let spec = json!({"permissionClaims": [{"resource": resource, "verbs": ["list"]}]});
        let kind = API_EXPORT;
        let export = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "toys"}, "spec": spec});
        system.apply_object(&export).await
    };
    claim("configmaps").await?;
    scene.ready().await?;
    let (toys, token) = (scene.log_in("toys").await?, scene.secret("toys", "token").await?);
    assert_eq!(
        scene.kubeconfig("toys").await?["users"][0]["user"],
        json!({"token": token, "tokenFile": "token"})
    );
    answers(&toys, CONFIG_MAP, 200).await?;
    answers(&toys, SECRET, 403).await?;

    claim("secrets").await?;
    answers(&toys, SECRET, 200).await?;
    answers(&toys, CONFIG_MAP, 403).await?;
    assert_eq!(scene.secret("toys", "token").await?, token);
    Ok(())
}

fn expiry(token: &str) -> Result<i64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).context("no claims")?)?;
    serde_json::from_slice::<Value>(&claims)?["exp"].as_i64().context("no expiry")
}

/// Waits for the token that follows the present one.
async fn next_token(scene: &Scene, present: &str) -> Result<String> {
    let changed = || async {
        let token = scene.secret("toys", "token").await?;
        ensure!(token != present);
        Ok(token)
    };
    eventually("the token is replaced", changed).await
}

async fn tokens_are_renewed_whatever_the_state(
    scene: &Scene,
    system: &Cluster,
    operator: &mut Operator,
) -> Result<()> {
    let now = || jiff::Timestamp::now().as_second();
    let week_long = scene.secret("toys", "token").await?;
    assert!((604_000..=604_800).contains(&(expiry(&week_long)? - now())));
    let labels = [("secret", "platform-mesh-system/toys")];
    let metric = operator
        .metrics()
        .await?
        .sum("platform_mesh_operator_token_expiry_timestamp_seconds", &labels);
    assert_eq!(metric, Some(expiry(&week_long)? as f64));

    scene.kcp.limit_token_life(Some(Duration::from_secs(12)));
    system.delete(SERVICE_ACCOUNT, "default", "platform-mesh-provider-toys").await?;
    next_token(scene, &week_long).await?;
    let renewed_in_time = async || {
        let old = scene.secret("toys", "token").await?;
        next_token(scene, &old).await?;
        let left = expiry(&old)? - now();
        assert!((1..=6).contains(&left), "renewed with {left} s of 12 left");
        answers(&scene.log_in("toys").await?, SECRET, 200).await
    };
    renewed_in_time().await?;

    scene.edit(json!({"suspend": true})).await?;
    scene.shows("Ready", "Suspended", "").await?;
    renewed_in_time().await?;

    let profile = |text: &Value| json!({"data": {"profile.yaml": text}});
    let good = scene.platform.get(CONFIG_MAP, NAMESPACE, "platform-mesh-profile").await?;
    scene
        .platform
        .patch(CONFIG_MAP, NAMESPACE, "platform-mesh-profile", profile(&json!("a: [")))
        .await?;
    scene.edit(json!({"suspend": false})).await?;
    scene.shows("Ready", "InvalidInput", "").await?;
    operator.restart().await?;
    scene.kcp.limit_token_life(None);
    renewed_in_time().await?;
    let good = profile(&good["data"]["profile.yaml"]);
    scene.platform.patch(CONFIG_MAP, NAMESPACE, "platform-mesh-profile", good).await.map(drop)
}

/// With delivery switched off, so that the live spec counts, and with a kubeconfig for the admin.
async fn the_go_operators_credentials_are_adopted(
    scene: &Scene,
    system: &Cluster,
) -> Result<Operator> {
    let account = "platform-mesh-provider-old";
    let objects = format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {account}}}, rules: []}}"
    );
    system.as_manager("manager").apply(&objects).await?;
    let token = system.service_account_token("default", account).await?;
    let kubeconfig = json!({"clusters": [{"cluster": {}}], "users": [{"user": {"token": token}}]});
    let secret = |name, kubeconfig: String| {
        let metadata = json!({"namespace": NAMESPACE, "name": name});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"kubeconfig": kubeconfig}})
    };
    scene
        .platform
        .as_manager("manager")
        .apply_object(&secret("old", kubeconfig.to_string()))
        .await?;
    let set_admin = async |kubeconfig: String| {
        let kubeconfig = kubeconfig.replace(&scene.kcp.url(), "https://replaced.invalid");
        scene.platform.apply_object(&secret("admin-config", kubeconfig)).await
    };
    set_admin(scene.kcp.kubeconfig("root")?).await?;

    scene.edit(json!({"kcp": {"extraProviderConnections": [scoped("old", CORE)]}})).await?;
    let flags =
        ["--subroutines-deployment-enabled=false", "--kcp-cluster-admin-secret-name=admin-config"];
    let operator = scene.operator().args(flags).start().await?;
    scene.ready().await?;
    assert_eq!(scene.secret("old", "token").await?, token);
    assert!(system.find(CLUSTER_ROLE, "", account).await?.is_none());
    answers(&scene.log_in("old").await?, CONTENT, 200).await?;

    // No plan checks the spec here, and a slip in an entry still revokes nothing.
    let mut slipped = scoped("old", CORE);
    slipped["namespace"] = "Acme".into();
    scene.edit(json!({"kcp": {"extraProviderConnections": [slipped]}})).await?;
    scene.shows(SECRETS, "InvalidInput", "namespace must be").await?;
    assert_eq!(scene.secret("old", "token").await?, token);
    scene.edit(json!({"kcp": {"extraProviderConnections": [scoped("old", CORE)]}})).await?;

    set_admin(scene.kcp.kubeconfig("root")?.replace("client-key-data", "client-key")).await?;
    scene
        .shows(
            "KcpsetupSubroutine",
            "InvalidInput",
            "admin-config must hold its credentials inline",
        )
        .await?;
    set_admin(scene.kcp.kubeconfig("root")?).await?;
    scene.ready().await?;
    Ok(operator)
}
