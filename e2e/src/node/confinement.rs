//! The namespaces that a node runs in. `confine.sh` sets them up.

use std::env;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::real::network::{self, run_test_again};
use crate::{Build, Sandbox, Tool};

pub(crate) const NODE_ADDRESS: &str = "192.0.2.1";
/// The address of the Service `kubernetes`.
pub(crate) const API_ADDRESS: &str = "198.51.100.1";

/// Whether this process runs in a node's namespaces.
pub(crate) fn is_confined() -> bool {
    env::var_os("NODE_ADDRESS").is_some_and(|address| address == NODE_ADDRESS)
        && env::var_os(network::MARKER).is_some()
}

/// Runs the calling test again in a node's namespaces, and `test` there. The test carries
/// `#[cfg_attr(not(root), ignore = "needs root")]`.
pub async fn on_a_node(test: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    if is_confined() {
        return test().await;
    }
    let sandbox = Sandbox::new()?;
    run_test_again(&sandbox, wrapper(&sandbox).await?).await
}

/// Runs this program again in a node's namespaces with these `arguments`, and returns how it has ended. `None` if
/// this is that run.
pub async fn confined(
    build: Build,
    arguments: impl IntoIterator<Item = String>,
) -> Result<Option<ExitStatus>> {
    if is_confined() {
        return Ok(None);
    }
    let sandbox = Sandbox::new()?;
    let mut command = wrapper(&sandbox).await?;
    command.arg(env::current_exe()?).args(arguments).env("OPERATOR_BINARY", build.binary().await?);
    Ok(Some(tokio::process::Command::from(command).kill_on_drop(true).status().await?))
}

/// The `sandbox` gets the node's files, which can be deleted only when the node's mounts are gone.
async fn wrapper(sandbox: &Arc<Sandbox>) -> Result<Command> {
    ensure!(nix::unistd::geteuid().is_root(), "a node needs root");
    // Nothing can be fetched from in there.
    use Tool::*;
    for tool in [
        Etcd,
        KubeApiserver,
        KubeControllerManager,
        KubeScheduler,
        Kubelet,
        Kubectl,
        Helm,
        Containerd,
        Crun,
        CniBridge,
        Busybox,
        Tofu,
    ] {
        tool.path().await?;
    }
    for tool in [Redis, Registry].into_iter().filter(|_| crate::controller_binaries().is_ok()) {
        tool.path().await?;
    }
    let mut command = Command::new("unshare");
    command.args([
        "--net",
        "--mount",
        "--uts",
        "--ipc",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
    ]);
    command.args(["sh", "-c", include_str!("confine.sh"), "sh"]);
    command.envs([
        ("NODE_ADDRESS", NODE_ADDRESS),
        ("API_ADDRESS", API_ADDRESS),
        (network::MARKER, "1"),
    ]);
    command.env("TMPDIR", sandbox.folder());
    Ok(command)
}
