//! `status`: how far a platform is, and what holds it up.

mod cause;
mod follow;
mod report;
mod view;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use kube::Client;
use platform_mesh_subroutines::object::Key;

use self::follow::{Follow, Outcome};
use self::report::{Clusters, Report};
use self::view::Detail;
use super::cluster::{Cluster, ClusterFlags};
use super::show::Format;
use super::{Ending, examples};
use crate::flags::duration;

#[derive(Args)]
#[command(after_help = format!(
    "--wait exits 0 when Ready, 2 when a plan or a suspension waits for someone, and 1 for invalid\ninput, a release that Flux or Argo CD has given up on, or the timeout.\n\n{}",
    examples(&[
        ("See why the platform is not ready", "status"),
        ("Wait for an edit in a pipeline", "status --wait --timeout 10m"),
    ]),
))]
pub(crate) struct Status {
    /// The PlatformMesh, if there are several
    name: Option<String>,
    /// Keep the view up to date
    #[arg(short, long, conflicts_with = "wait")]
    watch: bool,
    /// Show progress until the platform is Ready, or cannot become so by itself
    #[arg(long)]
    wait: bool,
    /// How long --wait waits; 0 is for ever
    #[arg(long, value_name = "DURATION", default_value = "20m", value_parser = duration, requires = "wait")]
    timeout: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// The cluster with Flux or Argo CD, if that is another
    #[arg(long, value_name = "FILE")]
    remote_infra_kubeconfig: Option<PathBuf>,
}

impl Status {
    pub async fn run(self) -> Result<Ending> {
        let (runtime, mesh) = self.cluster.open(self.name.as_deref()).await?;
        let infra = match &self.remote_infra_kubeconfig {
            Some(file) => Cluster::connect(Some(file), None).await?,
            None => runtime.clone(),
        };
        let clusters = Clusters { runtime, infra };
        let follow = || Follow::new(&clusters, mesh.key(), self.output);
        if self.watch {
            match follow().watch().await? {}
        }
        if !self.wait {
            let report = Report::gather(&clusters, &mesh.platform_mesh()?).await;
            self.output.print(&report, || report.page(Detail::Full))?;
            return Ok(Ending::Done);
        }
        match follow().wait(self.timeout).await? {
            Outcome::Ready => Ok(Ending::Done),
            Outcome::NeedsSomeone => Ok(Ending::Pending),
            Outcome::Invalid => bail!("the input of {} is invalid", mesh.key()),
            Outcome::Stalled => bail!("a release of {} has failed and is not retried", mesh.key()),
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
    let clusters = Clusters { runtime: Cluster(client.clone()), infra: Cluster(client) };
    let mesh = Key::new(namespace, name);
    match Follow::new(&clusters, mesh.clone(), Format::Text).wait(timeout).await? {
        Outcome::Ready => Ok(()),
        Outcome::NeedsSomeone | Outcome::Invalid | Outcome::Stalled => {
            bail!("{mesh} cannot become Ready by itself")
        }
    }
}
