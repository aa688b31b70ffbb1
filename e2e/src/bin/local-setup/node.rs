//! What `--node` shows: real Pods, an upgrade that crashes, and the way back.

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::PLATFORM_MESH;
use platform_mesh_e2e::{Artifact, Build, Controllers, Image, Node, Source, eventually};
use platform_mesh_subroutines::object::Key;
use serde_json::{Value, json};

use crate::tour;

const NAMESPACE: &str = "platform-mesh-system";
const NAME: &str = "example";
const SERVICES: [&str; 2] = ["api", "web"];

pub async fn show(platform: &impl Controllers) -> Result<()> {
    let node = Node::start(platform.plane()).await?;
    println!("The node is Ready. Installing the operator from its chart...");
    let flags =
        ["--subroutines-kcp-setup-enabled=false", "--subroutines-provider-secret-enabled=false"];
    node.install_operator(Build::Debug, json!({"extraArgs": flags})).await?;
    publish(platform, &node, "1.0.0", Node::IDLE).await?;
    apply(platform).await?;
    tour::deliver(platform, &Key::new(NAMESPACE, NAME)).await?;
    show_pods(&node).await?;

    println!("\n== Upgrading to version 2.0.0, which starts well and exits after 8 s.");
    println!("   web depends on api, and the soak time is 60 s.\n");
    let rollout = json!({"strategy": "Ordered", "soak": "60s"});
    platform.patch(PLATFORM_MESH, NAMESPACE, NAME, json!({"spec": {"rollout": rollout}})).await?;
    publish(platform, &node, "2.0.0", "sleep 8; exit 3").await?;
    let halted = rollout_in(platform, "Halted").await?;
    println!("  Halted: {}", halted["message"].as_str().unwrap_or_default());
    show_pods(&node).await?;

    println!("\n== Setting spec.rollout.onFailure to Rollback.\n");
    let patch = json!({"spec": {"rollout": {"onFailure": "Rollback"}}});
    platform.patch(PLATFORM_MESH, NAMESPACE, NAME, patch).await?;
    println!("  Back at revision {}.", rollout_in(platform, "RolledBack").await?["backTo"]);
    node.ready_pods(NAMESPACE, "api").await?;
    show_pods(&node).await
}

/// Publishes a version of each chart, with an image that runs `script`.
async fn publish(
    platform: &impl Controllers,
    node: &Node,
    version: &str,
    script: &str,
) -> Result<()> {
    node.load(&format!("example.com/app:{version}"), &Image::shell(script).await?).await?;
    let charts = SERVICES.map(|name| Artifact::chart(name, Source::Oci, version));
    platform.publish(NAMESPACE, version, &charts).await
}

async fn apply(platform: &impl Controllers) -> Result<()> {
    let api = json!({"enabled": true, "values": {"app": {"replicas": 1}}});
    let mut web = api.clone();
    web["dependsOn"] = json!([{"name": "api"}]);
    let profile = json!({"components": {"services": {"api": api, "web": web}}}).to_string();
    let metadata = |name: String| json!({"namespace": NAMESPACE, "name": name});
    let config_map = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(format!("{NAME}-profile")),
        "data": {"profile.yaml": profile},
    });
    platform.apply_object(&config_map).await?;
    let mesh = json!({
        "apiVersion": PLATFORM_MESH.api_version, "kind": PLATFORM_MESH.kind,
        "metadata": metadata(NAME.into()), "spec": {},
    });
    platform.apply_object(&mesh).await.map(drop)
}

async fn rollout_in(platform: &impl Controllers, phase: &str) -> Result<Value> {
    eventually(&format!("the rollout is {phase}"), || async {
        let rollout =
            platform.get(PLATFORM_MESH, NAMESPACE, NAME).await?["status"]["rollout"].take();
        ensure!(rollout["phase"] == phase, "the rollout is {rollout}");
        Ok(rollout)
    })
    .await
}

async fn show_pods(node: &Node) -> Result<()> {
    let columns = "POD:.metadata.name,IMAGE:.spec.containers[0].image,\
        READY:.status.containerStatuses[0].ready,EXIT:.status.containerStatuses[0].*.terminated.exitCode";
    let pods =
        node.kubectl(&format!("get pods -n {NAMESPACE} -o custom-columns={columns}")).await?;
    println!();
    pods.lines().for_each(|line| println!("  {line}"));
    Ok(())
}
