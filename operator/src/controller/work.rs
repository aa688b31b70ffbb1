//! The two kinds of pass that workers run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_mesh_subroutines::chain::{Context, Controller, Reconciler};
use platform_mesh_subroutines::cluster::{Failure, Reader, Scope, Signal};
use platform_mesh_subroutines::object::{Kind, Live};
use platform_mesh_subroutines::steering::Steering;
use tracing::Instrument;

use super::Gauges;
use super::worker::{Ran, Work};

/// The PlatformMeshes, from the one watch that everybody shares.
pub(super) struct Meshes {
    context: Arc<Context>,
    reader: Reader,
}

impl Meshes {
    /// Raises `signal` at every change, of a status too.
    pub fn new(context: Arc<Context>, signal: Arc<Signal>) -> Self {
        Self { context, reader: Reader::new(signal) }
    }

    pub async fn list(&self) -> Result<Arc<[Arc<Live>]>, Failure> {
        let listed =
            self.reader.list(&self.context.runtime, Scope::all(Kind::PLATFORM_MESH), None).await;
        self.reader.end_pass();
        listed.map(Into::into)
    }

    /// For a pass, which is put off while the watch is broken.
    async fn list_or_retry(&self, signal: &Signal) -> Option<Arc<[Arc<Live>]>> {
        self.list()
            .await
            .inspect_err(|_| signal.wake_at(Instant::now() + Duration::from_secs(1)))
            .ok()
    }
}

pub(super) struct MeshWork {
    mesh: Arc<Live>,
    meshes: Meshes,
    signal: Arc<Signal>,
    reconciler: Reconciler,
    gauges: Gauges,
}

impl MeshWork {
    pub fn new(
        context: Arc<Context>,
        mesh: Arc<Live>,
        signal: Arc<Signal>,
        gauges: Gauges,
    ) -> Self {
        let reconciler = Reconciler::new(context.clone(), mesh.key.clone(), signal.clone());
        Self { mesh, meshes: Meshes::new(context, Arc::default()), signal, reconciler, gauges }
    }
}

impl Work for MeshWork {
    const CONTROLLER: Controller = Controller::PlatformMesh;

    async fn pass(&mut self) -> Ran {
        let Some(all) = self.meshes.list_or_retry(&self.signal).await else {
            return Ran { failed: true, wrote: false };
        };
        let Some(live) = all.iter().find(|live| live.uid == self.mesh.uid) else {
            return Ran::default();
        };
        self.mesh = live.clone();
        let span = tracing::info_span!("reconcile", platformmesh = %self.mesh.key);
        let report = self.reconciler.reconcile(&self.mesh, all).instrument(span).await;
        self.gauges.set(&self.mesh.key, &report);
        Ran { failed: report.failed, wrote: report.wrote }
    }
}

impl Drop for MeshWork {
    fn drop(&mut self) {
        self.gauges.remove(&self.mesh.key);
    }
}

pub(super) struct SteeringWork {
    meshes: Meshes,
    steering: Steering,
}

impl SteeringWork {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            meshes: Meshes::new(context.clone(), Arc::default()),
            steering: Steering::new(context),
        }
    }
}

impl Work for SteeringWork {
    const CONTROLLER: Controller = Controller::Resource;

    async fn pass(&mut self) -> Ran {
        let failed = match self.meshes.list_or_retry(&self.meshes.context.steering).await {
            Some(all) => {
                self.steering.reconcile(all).instrument(tracing::info_span!("resources")).await
            }
            None => true,
        };
        Ran { failed, wrote: false }
    }
}
