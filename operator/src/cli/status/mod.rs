//! `status`: a platform's progress, and what blocks it.

mod follow;
mod gather;
mod page;
mod providers;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use kube::Client;
use platform_mesh_subroutines::base::duration;
use platform_mesh_subroutines::object::Key;

use self::follow::{Follow, WaitResult};
use self::gather::gather;
use self::page::Detail;
use self::providers::KcpLogin;
use super::cluster::{Api, ConnectionFlags};
use super::module::{self, ChosenModule};
use super::show::Format;
use super::{Ending, examples};

#[derive(Args)]
#[command(after_help = format!(
    "--wait exits 0 when Ready, 2 when a plan, a suspension or an edit behind a rollback waits for\nsomeone, and 1 for invalid input, a release that Flux or Argo CD has given up on,\na rollout that has failed, or the timeout.\n\n{}",
    examples(&[
        ("See why the platform is not ready", "status"),
        ("Wait for an edit in a pipeline", "status --wait --timeout 10m"),
    ]),
))]
pub(crate) struct StatusCommand {
    /// The PlatformMesh if there are several, or module/NAME
    name: Option<String>,
    /// Keep the view up to date
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Show progress until the platform is Ready, or cannot become Ready by itself
    #[arg(long)]
    wait: bool,
    /// How long --wait waits; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration::parse, requires = "wait")]
    timeout: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ConnectionFlags,
    /// kcp's admin kubeconfig, to also show the Providers of all workspaces
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    kcp_kubeconfig: Option<PathBuf>,
}

impl StatusCommand {
    pub async fn run(self) -> Result<Ending> {
        if let Some(module) = module::name_in(self.name.as_deref()) {
            let module = ChosenModule::open(&self.cluster, module).await?;
            return match (self.watch, self.wait) {
                (true, _) => module.watch(self.output).await,
                (_, true) => module.wait(self.output, self.timeout).await,
                _ => module.status(self.output).await,
            };
        }
        let (clusters, mesh) = self.cluster.open(self.name.as_deref()).await?;
        let kcp = match &self.kcp_kubeconfig {
            Some(file) => Some(KcpLogin::read(file).await?),
            None => None,
        };
        let follow = || Follow::new(&clusters, kcp.as_ref(), mesh.key(), self.output);
        if self.watch {
            match follow().watch().await? {}
        }
        if !self.wait {
            let report = gather(&clusters, kcp.as_ref(), &mesh.platform_mesh()?).await;
            self.output.print(&report, || report.page(Detail::Full))?;
            return Ok(Ending::Done);
        }
        match follow().wait(self.timeout).await? {
            WaitResult::Ready => Ok(Ending::Done),
            WaitResult::NeedsSomeone => Ok(Ending::Pending),
            WaitResult::Invalid => bail!("the input of {} is invalid", mesh.key()),
            WaitResult::Stalled => {
                bail!("a release of {} has failed and is not retried", mesh.key())
            }
        }
    }
}

/// Shows the view of `status --wait` on standard output. Fails unless the platform becomes Ready.
pub async fn wait_until_ready(
    client: Client,
    namespace: &str,
    name: &str,
    timeout: Duration,
) -> Result<()> {
    let clusters = Api::new(client);
    let mesh = Key::new(namespace, name);
    match Follow::new(&clusters, None, mesh.clone(), Format::Text).wait(timeout).await? {
        WaitResult::Ready => Ok(()),
        WaitResult::NeedsSomeone | WaitResult::Invalid | WaitResult::Stalled => {
            bail!("{mesh} cannot become Ready by itself")
        }
    }
}
