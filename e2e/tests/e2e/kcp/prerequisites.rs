//! What comes before kcp: its webhook's CA, Istio, and the gates.

use anyhow::{Result, ensure};
use platform_mesh_e2e::Credentials;
use platform_mesh_e2e::kcp::kinds::{CERTIFICATE, FRONT_PROXY, ISSUER, ROOT_SHARD};
use platform_mesh_e2e::kinds::POD;
use platform_mesh_e2e::{Fault, Requests};
use serde_json::json;

use super::*;

const DEPLOYMENT: &str = "DeploymentSubroutine";
const WEBHOOK: &str = "kcp-webhook-secret";
const CA: &str = "rebac-authz-webhook-cert";

/// With an admin connection alone, which must work without a word to kcp.
async fn without_kcp() -> Result<(Scene, Launch)> {
    let mut scene = Scene::example().await?;
    scene.kcp.install().await?;
    scene.kcp.set_outage(Some(Outage::Down));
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
        pods_are_back(&scene).await?;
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
        let writes = scene.platform.audit.writes_since(mark).await?;
        let deleted = writes.iter().filter(|it| it.resource == "pods" && it.code == 200);
        assert_eq!(
            Vec::from_iter(deleted.map(|it| &*it.name)),
            ["root-kcp-0", "root-kcp-1"],
            "{kind:?} {earlier}"
        );
    }

    Ok(())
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

async fn pods_are_back(scene: &Scene) -> Result<()> {
    let back = || async {
        ensure!(scene.platform.list(POD, NAMESPACE).await?.len() == 2);
        Ok(())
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
