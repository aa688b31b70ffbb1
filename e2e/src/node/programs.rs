//! The command lines and settings of a node's programs. None of them touches a cgroup.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use super::confinement::NODE_ADDRESS;
use crate::Tool;

pub const SOCKET: &str = "/run/containerd/containerd.sock";
pub const NODE_NAME: &str = "node";
pub const SANDBOX_IMAGE: &str = "example.com/pause:1";

/// One of the programs, without the user's proxies.
pub async fn command(tool: Tool) -> Result<Command> {
    let (mut command, path) = (tool.command().await?, tool.path().await?);
    let beside = path.parent().context("the program has no folder")?.display();
    command.env_clear().env("PATH", format!("{beside}:/usr/sbin:/usr/bin:/sbin:/bin"));
    Ok(command)
}

pub async fn containerd(folder: &Path) -> Result<Command> {
    let (crun, bridge) = (Tool::Crun.path().await?, Tool::CniBridge.path().await?);
    let libraries = crun
        .ancestors()
        .nth(2)
        .context("crun has no prefix")?
        .join(format!("lib/{}-linux-gnu", std::env::consts::ARCH));
    let runtime = folder.join("runtime");
    fs::write(
        &runtime,
        format!(
            "#!/bin/sh\nLD_LIBRARY_PATH={libraries:?} exec {crun:?} --cgroup-manager=disabled \"$@\"\n"
        ),
    )?;
    fs::set_permissions(&runtime, fs::Permissions::from_mode(0o755))?;

    let networks = folder.join("networks");
    let addresses =
        json!({"type": "host-local", "subnet": "203.0.113.0/24", "dataDir": "/run/addresses"});
    let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true, "ipam": addresses}]});
    fs::create_dir(&networks)?;
    fs::write(networks.join("pods.conflist"), network.to_string())?;

    let (root, plugins) =
        (folder.join("containerd"), bridge.parent().context("the plugin has no folder")?);
    let config = format!(
        r#"version = 2
root = {root:?}
[plugins."io.containerd.grpc.v1.cri"]
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
sandbox_image = "{SANDBOX_IMAGE}"
cni = {{bin_dir = {plugins:?}, conf_dir = {networks:?}}}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{BinaryName = {runtime:?}}}
"#
    );
    fs::write(folder.join("containerd.toml"), config)?;
    let mut command = command(Tool::Containerd).await?;
    command.arg("--config").arg(folder.join("containerd.toml"));
    Ok(command)
}

pub async fn kubelet(folder: &Path, kubeconfig: &Path) -> Result<Command> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "localStorageCapacityIsolation": false,
        "makeIPTablesUtilChains": false,
        "evictionHard": {"memory.available": "1Mi"},
        "volumePluginDir": folder.join("volume-plugins"),
        "resolvConf": "",
        "nodeStatusUpdateFrequency": "2s",
    });
    fs::write(folder.join("kubelet.json"), config.to_string())?;
    let mut command = command(Tool::Kubelet).await?;
    command.arg("--config").arg(folder.join("kubelet.json")).arg("--kubeconfig").arg(kubeconfig);
    command
        .arg("--root-dir")
        .arg(folder.join("kubelet"))
        .arg("--cert-dir")
        .arg(folder.join("certificates"));
    command.args([format!("--node-ip={NODE_ADDRESS}"), format!("--hostname-override={NODE_NAME}")]);
    Ok(command)
}

/// The scheduler or the controller manager.
pub async fn controller(tool: Tool, kubeconfig: &Path) -> Result<Command> {
    let mut command = command(tool).await?;
    command.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]).arg(kubeconfig);
    Ok(command)
}
