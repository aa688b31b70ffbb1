//! What comes before kcp: its webhook's CA, Istio, and the gates.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::kinds::{CERTIFICATE, FRONT_PROXY, ISSUER, ROOT_SHARD};
use platform_mesh_e2e::kinds::POD;
use platform_mesh_e2e::{Credentials, Fault, Mark, Requests, condition};
use serde_json::json;

use super::*;

const DEPLOYMENT: &str = "DeploymentSubroutine";
const WEBHOOK: &str = "kcp-webhook-secret";
const CA: &str = "rebac-authz-webhook-cert";

/// With an admin connection alone, which must work without a word to kcp.
async fn without_kcp() -> Result<(Scene, Launch)> {
    let mut scene = Scene::example(Flavour::StandIn).await?;
    scene.kcp.install().await?;
    scene.kcp.set_outage(Some(Outage::Down)).await?;
    let admin = json!({"secret": "admin", "path": "root", "adminAuth": true});
    scene.edit(json!({"kcp": {"providerConnections": [admin]}})).await?;
    let launch = scene.operator().args([
        "--subroutines-kcp-setup-enabled=false",
        "--subroutines-feature-toggles-enabled=false",
    ]);
    Ok((scene, launch))
}

#[tokio::test]
async fn kcps_webhook_gets_a_certificate_and_a_kubeconfig_in_kcps_namespace() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let operator = launch.clone().start().await?;
    scene.ready().await?;

    let host = "rebac-authz-webhook.platform-mesh-system.svc.cluster.local";
    let issuer = scene.platform.get(ISSUER, NAMESPACE, "rebac-authz-webhook-issuer").await?;
    assert_eq!(issuer["spec"], json!({"selfSigned": {}}));
    assert_eq!(
        scene.platform.get(CERTIFICATE, NAMESPACE, CA).await?["spec"]["dnsNames"],
        json!([host])
    );
    let server = &scene.kubeconfig(WEBHOOK).await?["clusters"][0]["cluster"]["server"];
    assert_eq!(*server, format!("https://{host}:9443/authz"));

    drop(operator);
    scene.platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: kcp}}").await?;
    let _operator = launch.args(["--kcp-namespace=kcp"]).start().await?;
    scene.shows(DEPLOYMENT, "Stopped", "RootShard is not ready: kcp/root").await?;
    let moved = scene.platform.get(SECRET, "kcp", WEBHOOK).await?;
    assert_eq!(decoded(&moved["data"]["kubeconfig"])?, scene.secret(WEBHOOK, "kubeconfig").await?);
    assert!(scene.platform.list(CERTIFICATE, "kcp").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_new_ca_restarts_kcp_once_wherever_the_operator_is_killed() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let proxy = scene.platform.proxy().await?;
    let mut operator = launch.kubeconfig(proxy.kubeconfig()).start().await?;
    scene.ready().await?;

    // The writes of a rotation: the restart is due, the CA, the Pods' UIDs, two Pods, all clear.
    for (kind, earlier) in [(SECRET, 0), (SECRET, 1), (SECRET, 2), (POD, 0), (POD, 1), (SECRET, 3)]
    {
        let shards = pods_are_back(&scene).await?;
        let mark = scene.platform.audit.mark();
        let rule = proxy.inject(Requests::writes().of(kind).after(earlier), Fault::HoldReply);
        let ca = scene.kcp.rotate(CA).await?;
        rule.wait_hits(1).await?;
        operator.kill();
        proxy.heal();
        operator.restart().await?;
        let done = || async {
            let record = scene.secret("platform-mesh-kcp-inventory", "inventory.json").await?;
            ensure!(!record.contains("restart"));
            Ok(())
        };
        eventually("no restart is pending", done).await?;
        assert_eq!(scene.trusted(WEBHOOK).await?, ca);
        assert_eq!(deleted_pods(&scene, mark).await?, shards, "{kind:?} {earlier}");
    }

    Ok(())
}

async fn deleted_pods(scene: &Scene, mark: Mark) -> Result<Vec<String>> {
    let writes = scene.platform.audit.writes_since(mark).await?.into_iter();
    Ok(writes.filter(|it| it.resource == "pods" && it.code == 200).map(|it| it.name).collect())
}

#[tokio::test]
async fn a_shard_is_restarted_only_when_the_one_before_is_ready_again() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let _operator = launch.start().await?;
    scene.ready().await?;
    let (shards, mark) = (pods_are_back(&scene).await?, scene.platform.audit.mark());
    scene.kcp.hold_pods(true).await?;
    scene.kcp.rotate(CA).await?;
    scene.shows(DEPLOYMENT, "Stopped", "is not Ready").await?;
    assert_eq!(deleted_pods(&scene, mark).await?, shards[..1]);
    scene.kcp.hold_pods(false).await?;
    scene.ready().await?;
    assert_eq!(deleted_pods(&scene, mark).await?, shards);
    Ok(())
}

#[tokio::test]
async fn a_restart_does_not_wait_for_a_pod_on_a_drained_node() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let _operator = launch.start().await?;
    scene.ready().await?;
    let shards = pods_are_back(&scene).await?;
    let labels = json!({"app.kubernetes.io/name": "kcp", "app.kubernetes.io/component": "shard"});
    let metadata = json!({"namespace": NAMESPACE, "name": "drained", "labels": labels, "finalizers": ["example.com/slow"]});
    let spec = json!({"containers": [{"name": "kcp", "image": "kcp"}]});
    scene
        .platform
        .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
        .await?;
    scene.platform.delete(POD, NAMESPACE, "drained").await?;

    let mark = scene.platform.audit.mark();
    scene.kcp.hold_pods(true).await?;
    scene.kcp.rotate(CA).await?;
    scene.shows(DEPLOYMENT, "Stopped", "is not Ready").await?;
    scene
        .platform
        .patch(POD, NAMESPACE, "drained", json!({"metadata": {"finalizers": null}}))
        .await?;
    scene.kcp.hold_pods(false).await?;
    scene.ready().await?;
    assert_eq!(deleted_pods(&scene, mark).await?, shards);
    Ok(())
}

#[tokio::test]
async fn a_restart_ignores_an_evicted_pod_and_waits_for_one_that_is_not_replaced() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let _operator = launch.start().await?;
    scene.ready().await?;
    let shards = pods_are_back(&scene).await?;
    // Nothing replaces these.
    for (name, phase, ready) in [("a-evicted", "Failed", "False"), ("b-alone", "Running", "True")] {
        let labels =
            json!({"app.kubernetes.io/name": "kcp", "app.kubernetes.io/component": "shard"});
        let metadata = json!({"namespace": NAMESPACE, "name": name, "labels": labels});
        let spec = json!({"containers": [{"name": "kcp", "image": "kcp"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        scene.platform.create(&pod).await?;
        let status = json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
        scene.platform.patch_status(POD, NAMESPACE, name, status).await?;
    }
    let mark = scene.platform.audit.mark();
    scene.kcp.rotate(CA).await?;
    scene.shows(DEPLOYMENT, "Stopped", "waits until the Pod before it is replaced").await?;
    assert_eq!(deleted_pods(&scene, mark).await?, ["b-alone"]);
    for shard in shards {
        scene.platform.delete(POD, NAMESPACE, &shard).await?;
    }
    scene.ready().await.map(drop)
}

#[tokio::test]
async fn a_newer_platform_keeps_its_certificate_and_the_ca_of_its_own_webhook() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let certificate = async |name: &str| {
        let spec = json!({"secretName": name, "issuerRef": {"name": "stable-ca"}});
        let metadata = json!({"namespace": NAMESPACE, "name": name});
        let object = json!({"apiVersion": CERTIFICATE.api_version, "kind": CERTIFICATE.kind, "metadata": metadata, "spec": spec});
        scene.platform.as_manager("platform-mesh-deployment").apply_object(&object).await
    };
    let theirs = certificate(CA).await?;
    let mut operator = launch.start().await?;
    scene.ready().await?;
    assert_eq!(scene.platform.get(CERTIFICATE, NAMESPACE, CA).await?, theirs);
    assert!(scene.platform.list(ISSUER, NAMESPACE).await?.is_empty());

    // The webhook has been renamed, and kcp trusts its CA.
    operator.kill();
    let renamed = "pm-openfga-authz-webhook";
    scene.platform.delete(CERTIFICATE, NAMESPACE, CA).await?;
    let ca = scene.kcp.rotate(&format!("{renamed}-cert")).await?;
    let cluster = json!({
        "server": format!("https://{renamed}.{NAMESPACE}.svc.cluster.local:9443/authz"),
        "certificate-authority-data": BASE64_STANDARD.encode(ca),
    });
    let kubeconfig = json!({"clusters": [{"cluster": cluster}]}).to_string();
    scene
        .platform
        .patch(SECRET, NAMESPACE, WEBHOOK, json!({"stringData": {"kubeconfig": kubeconfig}}))
        .await?;
    scene.assert_silent(&mut operator).await?;
    let ca = scene.kcp.rotate(&format!("{renamed}-cert")).await?;
    eventually("kcp gets that webhook's new CA", || async {
        ensure!(scene.trusted(WEBHOOK).await? == ca);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn deployment_waits_for_the_shard_and_the_front_proxy() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let _operator = launch.start().await?;
    scene.ready().await?;
    for (kind, name) in [(ROOT_SHARD, "root"), (FRONT_PROXY, "frontproxy")] {
        let set = |status| {
            let conditions = json!({"conditions": [{"type": "Available", "status": status}]});
            scene.platform.patch_status(kind, NAMESPACE, name, conditions)
        };
        set("False").await?;
        scene.shows(DEPLOYMENT, "Stopped", &format!("{} is not ready", kind.kind)).await?;
        set("True").await?;
    }
    scene.ready().await?;

    Ok(())
}

/// Returns the names of the shards' Pods.
async fn pods_are_back(scene: &Scene) -> Result<Vec<String>> {
    let back = || async {
        let pods = scene.platform.list(POD, NAMESPACE).await?;
        ensure!(
            pods.len() == 3
                && pods.iter().all(|pod| {
                    pod["metadata"]["deletionTimestamp"].is_null()
                        && condition(pod, "Ready")["status"] == "True"
                })
        );
        let names = pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str());
        Ok(names.filter(|name| name.contains("shard")).map(String::from).collect())
    };
    eventually("kcp has its Pods", back).await
}

#[tokio::test]
async fn with_istio_the_operator_restarts_itself_once_for_its_sidecar() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let pod = async |name: &str, containers: &[&str]| {
        let containers =
            Vec::from_iter(containers.iter().map(|it| json!({"name": it, "image": it})));
        let metadata = json!({"name": name, "labels": {"app": "platform-mesh-operator"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}});
        scene.platform.apply_object(&pod).await
    };
    pod("another", &["manager"]).await?;
    pod("own", &["manager"]).await?;
    let launch = launch.args(["--subroutines-deployment-enable-istio=true"]).env("HOSTNAME", "own");
    let _operator = launch.start().await?;
    scene.shows(DEPLOYMENT, "Stopped", "istio-istiod").await?;

    // Times in the API have whole seconds.
    tokio::time::sleep(Duration::from_secs(1)).await;
    scene.edit(json!({"values": {"istio-istiod": {"enabled": true}}})).await?;
    let restarted = || async {
        ensure!(scene.platform.find(POD, "default", "own").await?.is_none());
        Ok(())
    };
    eventually("the operator has deleted its own Pod", restarted).await?;
    scene.platform.get(POD, "default", "another").await?;

    pod("own", &["manager"]).await?;
    scene.shows(DEPLOYMENT, "Stopped", "injection").await?;
    scene.platform.delete(POD, "default", "own").await?;
    pod("own", &["manager", "istio-proxy"]).await?;
    scene.ready().await.map(drop)
}

#[tokio::test]
async fn the_operator_looks_for_its_pod_on_its_own_cluster() -> Result<()> {
    let (scene, launch) = without_kcp().await?;
    let infra = Platform::on(scene.platform.plane.another(&[]).await?);
    infra.install_crds(&Crds::Small.objects()?).await?;
    infra
        .apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {NAMESPACE}}}}}"))
        .await?;
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: own}, spec: {containers: [{name: istio-proxy, image: proxy}]}}";
    scene.platform.apply(pod).await?;
    scene.edit(json!({"values": {"istio-istiod": {"enabled": true}}})).await?;

    let remote = format!(
        "--remote-infra-kubeconfig={}",
        infra.plane.kubeconfig(Credentials::Operator)?.display()
    );
    let launch = launch.args(["--subroutines-deployment-enable-istio=true", &remote]);
    let _operator = launch.env("HOSTNAME", "own").start().await?;
    scene.shows(DEPLOYMENT, "Complete", "").await.map(drop)
}
