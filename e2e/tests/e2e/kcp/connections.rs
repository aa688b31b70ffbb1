//! Kubeconfigs and their rights, from the first to the last day.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::SYSTEM_WORKSPACE;
use platform_mesh_e2e::kcp::kinds::{API_EXPORT, ENDPOINT_SLICE, WORKSPACE};
use platform_mesh_e2e::kinds::{CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CONFIG_MAP, SERVICE_ACCOUNT};
use platform_mesh_e2e::{Tool, output};
use serde_json::json;

use super::*;

on_both! { credentials_are_scoped_and_follow_the_spec; }

async fn credentials_are_scoped_and_follow_the_spec(flavour: Flavour) -> Result<()> {
    let (scene, operator) = Scene::settled(flavour).await?;
    let system = scene.kcp.workspace(SYSTEM_WORKSPACE).await?;

    an_admins_certificate_is_renewed_in_its_files(&scene).await?;
    someone_elses_secret_is_left_alone(&scene).await?;
    nothing_is_revoked_without_approval(&scene, &system).await?;
    a_slice_gives_its_virtual_workspace_to_a_reader_or_a_writer(&scene).await?;
    rights_follow_the_export(&scene, &system).await?;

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
    answers(&iam, CONTENT, 403).await?;

    // The same connection again must not bring its old token back to life.
    let again = json!([scoped("iam-service-kubeconfig", CORE)]);
    scene.edit(json!({"kcp": {"extraProviderConnections": again}})).await?;
    scene.ready().await?;
    answers(&scene.log_in("iam-service-kubeconfig").await?, CONTENT, 200).await?;
    answers(&iam, CONTENT, 403).await
}

async fn a_slice_gives_its_virtual_workspace_to_a_reader_or_a_writer(scene: &Scene) -> Result<()> {
    let extra = |entry: Value| {
        scene.edit(json!({"kcp": {"extraProviderConnections": [scoped("iam-service-kubeconfig", CORE), entry]}}))
    };
    let reader = json!({"secret": "reader", "path": SYSTEM_WORKSPACE, "endpointSliceName": CORE, "readOnly": true});
    extra(reader.clone()).await?;
    scene.ready().await?;
    let root = scene.kcp.workspace("root").await?;
    let orgs = root.get(WORKSPACE, "", "orgs").await?["spec"]["cluster"].take();
    let server = scene.kubeconfig("sliced").await?["clusters"][0]["cluster"]["server"].take();
    let [orgs, server] = [&orgs, &server].map(|it| it.as_str().unwrap_or_default());
    let label = json!({"metadata": {"labels": {"written": "yes"}}});
    for (secret, refusal) in [("sliced", None), ("reader", Some(403))] {
        for (path, page) in [
            (format!("{}/clusters/{orgs}", server.replace(FRONT, "")), "organizations"),
            (format!("/clusters/{SYSTEM_WORKSPACE}"), "home"),
        ] {
            let cluster = scene.log_in_at(secret, &path).await?;
            answers(&cluster, CONTENT, 200).await?;
            let written = cluster.patch(CONTENT, "", page, label.clone()).await;
            assert_eq!(
                written.as_ref().err().and_then(Cluster::refusal),
                refusal,
                "{secret} at {path}"
            );
        }
    }

    let export = json!({"export": {"path": SYSTEM_WORKSPACE, "name": CORE}});
    let kind = ENDPOINT_SLICE;
    root.apply_object(&json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": "far"}, "spec": export})).await?;
    scene.edit(json!({"kcp": {"extraProviderConnections": [reader, {"secret": "far", "path": "root", "endpointSliceName": "far"}]}})).await?;
    scene.approve_revocation().await?;
    scene.shows(SECRETS, "InvalidInput", "name a slice in that workspace").await?;
    assert_eq!(scene.platform.find(SECRET, NAMESPACE, "far").await?, None);
    Ok(())
}

/// kubectl has client-go, as the services do, and gets the Secret as a Pod would mount it.
async fn an_admins_certificate_is_renewed_in_its_files(scene: &Scene) -> Result<()> {
    let (name, folder) =
        ("account-operator-kubeconfig", scene.platform.plane.sandbox.directory("mount")?);
    let before =
        [scene.secret(name, "tls.crt").await?, scene.secret(name, "kubeconfig-files").await?];
    scene.kcp.renew_admin_kubeconfig().await?;
    let renewed = || async {
        ensure!(scene.secret(name, "tls.crt").await? != before[0]);
        Ok(())
    };
    eventually("the certificate's file is renewed", renewed).await?;
    assert_eq!(scene.secret(name, "kubeconfig-files").await?, before[1]);
    for key in ["kubeconfig", "kubeconfig-files", "tls.crt", "tls.key"] {
        std::fs::write(
            folder.join(key),
            scene.secret(name, key).await?.replace(FRONT, &scene.kcp.url()),
        )?;
    }
    for key in ["kubeconfig", "kubeconfig-files"] {
        let mut kubectl = Tool::Kubectl.command().await?;
        kubectl.env_clear().env("HOME", &folder).arg("--kubeconfig").arg(folder.join(key));
        kubectl.args(["get", "contentconfigurations", "--output=name"]);
        let listed = tokio::task::spawn_blocking(move || output(&mut kubectl)).await??;
        assert!(listed.contains("/home"), "{listed}");
    }
    Ok(())
}

async fn rights_follow_the_export(scene: &Scene, system: &Cluster) -> Result<()> {
    scene.edit(json!({"kcp": {"providerConnections": [scoped("toys", "toys")], "extraProviderConnections": null}})).await?;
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

/// With delivery switched off, so that the live spec counts, and with a kubeconfig for the admin.
async fn the_go_operators_credentials_are_adopted(
    scene: &Scene,
    system: &Cluster,
) -> Result<Operator> {
    let account = "platform-mesh-provider-old";
    // kcp annotates a role with this rule, and so becomes one of its managers.
    let rule = "{apiGroups: [apis.kcp.io], resources: [apiexports/content], verbs: ['*']}";
    let objects = format!(
        "{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {account}}}}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: {account}}}, rules: [{rule}]}}"
    );
    system.as_manager("manager").apply(&objects).await?;
    let replicated =
        json!({"metadata": {"annotations": {"internal.kcp.io/replicate": "apis.kcp.io"}}});
    system.as_manager("kcp").patch(CLUSTER_ROLE, "", account, replicated).await?;
    let through_kcp = Cluster::connect(&scene.kcp.kubeconfig(SYSTEM_WORKSPACE)?).await?;
    let token = through_kcp.service_account_token("default", account).await?;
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
