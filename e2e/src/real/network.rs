//! A network namespace for one test. Argo CD serves its metrics on every interface, and has no
//! flag against that.

use std::env;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Build, Sandbox, Tool, eventually_within};

pub(crate) const MARKER: &str = "PLATFORM_MESH_OWN_NETWORK";

/// Every wait inside the test has a limit of its own.
const LONGEST_TEST: Duration = Duration::from_secs(3600);

/// Runs the calling test again in a process that has no interface but loopback, and `test` there.
pub async fn in_own_network(test: impl AsyncFnOnce() -> Result<()>) -> Result<()> {
    if ensure_is_own().is_ok() {
        return test().await;
    }
    // Nothing can be fetched from in there.
    use Tool::{Etcd, Helm, KubeApiserver, KubeControllerManager, Redis, Registry};
    for tool in [Etcd, Helm, KubeApiserver, KubeControllerManager, Redis, Registry] {
        tool.path().await?;
    }
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--net", "sh", "-c"]);
    command.args([r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@""#, "sh"]);
    command.env(MARKER, "1");
    run_test_again(&Sandbox::new()?, command).await
}

/// Runs the calling test as the last arguments of `wrapper`.
pub(crate) async fn run_test_again(sandbox: &Arc<Sandbox>, mut wrapper: Command) -> Result<()> {
    let name = std::thread::current().name().context("the test has no name")?.to_owned();
    wrapper.arg(env::current_exe()?).args(["--exact", &name, "--nocapture", "--include-ignored"]);
    wrapper.env("OPERATOR_BINARY", Build::Debug.binary().await?);
    let process = sandbox.spawn("unshare", &mut wrapper)?;
    eventually_within(LONGEST_TEST, "the test ends", || process.exited()).await?;
    let log = process.log();
    ensure!(log.contains("test result: ok. 1 passed"), "{log}");
    Ok(())
}

pub(super) fn ensure_is_own() -> Result<()> {
    ensure!(env::var_os(MARKER).is_some(), "Argo CD may only be started by `in_own_network`");
    Ok(())
}
