//! The process in a Module's Job.

use std::env;

use anyhow::{Context, Result, anyhow};
use platform_mesh_subroutines::object::Key;
use platform_mesh_subroutines::runner::RunnerPod;
use tokio_util::sync::CancellationToken;

use super::signals::Signals;
use crate::kubeconfig;

/// Does the run that the Secret `job` asks for.
pub(crate) fn run_module(job: &Key) -> Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter("platform_mesh=info")
        .with_target(false)
        .with_ansi(false)
        .init();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut signals, stop) = (Signals::listen()?, CancellationToken::new());
        let name = env::var("HOSTNAME").context("HOSTNAME must be the name of the Pod")?;
        let file = env::var_os("KUBECONFIG").filter(|path| !path.is_empty()).map(Into::into);
        let pod = RunnerPod::new(kubeconfig::client(None, None).await?, name, file, stop.clone());
        tokio::spawn(async move {
            signals.next().await;
            stop.cancel();
        });
        pod.run(job).await.map_err(|why| anyhow!(why))
    })
}
