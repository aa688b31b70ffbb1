//! Watches the clusters and runs the passes.

mod gauges;

use kube::Client;
use platform_mesh_subroutines::cluster::Fence;
use platform_mesh_subroutines::settings::Settings;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use gauges::Gauges;

/// What the process hands to the controller.
#[expect(dead_code)]
pub(crate) struct Wiring {
    /// The cluster with the PlatformMeshes. It changes when its kubeconfig is replaced.
    pub runtime: watch::Receiver<Client>,
    /// The cluster with Flux or Argo CD: the same channel as `runtime` if they are one.
    pub infra: watch::Receiver<Client>,
    pub settings: Settings,
    pub max_concurrent_reconciles: usize,
    pub fence: Fence,
    pub shutdown: CancellationToken,
    pub gauges: Gauges,
}

/// Called once this replica leads. Returns after `shutdown`, when running passes have finished.
pub(crate) async fn run(wiring: Wiring) {
    wiring.shutdown.cancelled().await;
}
