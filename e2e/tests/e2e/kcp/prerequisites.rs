//! What comes before kcp: its webhook's CA, Istio, and the gates.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kcp::kinds::{CERTIFICATE, FRONT_PROXY, ISSUER, ROOT_SHARD};
use platform_mesh_e2e::kinds::POD;
use platform_mesh_e2e::{Fault, Requests};
use serde_json::json;

use super::*;

const DEPLOYMENT: &str = "DeploymentSubroutine";
const WEBHOOK: &str = "kcp-webhook-secret";
const CA: &str = "rebac-authz-webhook-cert";

#[tokio::test]
async fn kcp_gets_what_it_needs_and_is_restarted_once() -> Result<()> {
    let mut scene = Scene::example().await?;
    scene.kcp.install().await?;
    // Admin connections alone, which must work without a word to kcp.
    scene.kcp.set_outage(Some(Outage::Down));
    let admin = json!({"secret": "admin", "path": "root", "adminAuth": true});
    scene.edit(json!({"kcp": {"providerConnections": [admin]}})).await?;
    let proxy = scene.platform.proxy().await?;
    let launch = scene.operator().kubeconfig(proxy.kubeconfig()).args([
        "--subroutines-kcp-setup-enabled=false",
        "--subroutines-feature-toggles-enabled=false",
    ]);
    let mut operator = launch.clone().start().await?;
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
    drop(operator);
    istio(&scene, launch.clone()).await?;

    scene.platform.apply("{apiVersion: v1, kind: Namespace, metadata: {name: kcp}}").await?;
    let _operator = launch.args(["--kcp-namespace=kcp"]).start().await?;
    scene.shows(DEPLOYMENT, "Stopped", "RootShard is not ready: kcp/root").await?;
    let moved = scene.platform.get(SECRET, "kcp", WEBHOOK).await?;
    assert_eq!(decoded(&moved["data"]["kubeconfig"])?, scene.secret(WEBHOOK, "kubeconfig").await?);
    assert!(scene.platform.list(CERTIFICATE, "kcp").await?.is_empty());
    Ok(())
}

async fn pods_are_back(scene: &Scene) -> Result<()> {
    let back = || async {
        ensure!(scene.platform.list(POD, NAMESPACE).await?.len() == 2);
        Ok(())
    };
    eventually("kcp has its Pods", back).await
}

async fn istio(scene: &Scene, launch: Launch) -> Result<()> {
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
