//! Keeps one worker for each PlatformMesh, and one for users' own Resources.

mod gauges;
mod work;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use platform_mesh_subroutines::chain::{Context, register_metrics};
use platform_mesh_subroutines::cluster::{Cluster, Fence, Signal};
use platform_mesh_subroutines::object::{Key, Live};
use platform_mesh_subroutines::settings::Settings;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub(crate) use self::gauges::Gauges;
use self::work::{MeshWork, Meshes, SteeringWork};
use self::worker::Worker;

/// What the process hands to the controller.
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
    let Wiring { runtime, infra, settings, max_concurrent_reconciles, fence, shutdown, gauges } =
        wiring;
    register_metrics(settings.enabled);
    let (runtime, infra) = if runtime.same_channel(&infra) {
        let cluster = Arc::new(Cluster::new("the cluster", runtime));
        (cluster.clone(), cluster)
    } else {
        let cluster = |name, client| Arc::new(Cluster::new(name, client));
        (cluster("the runtime cluster", runtime), cluster("the infra cluster", infra))
    };
    let context = Arc::new(Context::new(runtime, infra, settings, fence));

    let steering = Worker {
        signal: context.steering.clone(),
        permits: Arc::new(Semaphore::new(1)),
        stop: shutdown.clone(),
    };
    steering.signal.edited();
    let steering = tokio::spawn(steering.drive(SteeringWork::new(context.clone())));
    let permits =
        Arc::new(Semaphore::new(max_concurrent_reconciles.clamp(1, Semaphore::MAX_PERMITS)));
    let dispatcher = Dispatcher {
        context,
        gauges,
        permits,
        shutdown,
        running: BTreeMap::new(),
        tasks: JoinSet::new(),
    };
    dispatcher.run().await;
    let _ = steering.await;
}

struct Dispatcher {
    context: Arc<Context>,
    gauges: Gauges,
    permits: Arc<Semaphore>,
    shutdown: CancellationToken,
    /// Each worker with the PlatformMesh as it was last seen. An entry stays until its task has
    /// ended, so one name never has two.
    running: BTreeMap<Key, (Worker, Arc<Live>)>,
    tasks: JoinSet<Key>,
}

impl Dispatcher {
    async fn run(mut self) {
        let signal = Arc::new(Signal::default());
        let meshes = Meshes::new(self.context.clone(), signal.clone());
        loop {
            match self.shutdown.run_until_cancelled(meshes.list()).await {
                Some(Ok(all)) => self.dispatch(&all),
                Some(Err(failure)) => tracing::warn!("{failure}"),
                None => break,
            }
            tokio::select! {
                () = signal.wait(Duration::ZERO) => {}
                Some(Ok(key)) = self.tasks.join_next() => drop(self.running.remove(&key)),
                () = self.shutdown.cancelled() => break,
            }
        }
        while self.tasks.join_next().await.is_some() {}
    }

    fn dispatch(&mut self, all: &[Arc<Live>]) {
        let handled: BTreeMap<&Key, &Arc<Live>> = all
            .iter()
            .filter(|live| self.context.handles(live))
            .map(|live| (&live.key, live))
            .collect();
        let mut one_left = false;
        for (key, (worker, seen)) in &mut self.running {
            match handled.get(key).filter(|live| live.uid == seen.uid) {
                // Its own status write is no reason for a pass.
                Some(live) if live.asks_the_same_as(seen) => {}
                Some(live) => {
                    *seen = Arc::clone(live);
                    worker.signal.edited();
                }
                None => {
                    one_left |= !worker.stop.is_cancelled();
                    worker.stop.cancel();
                }
            }
        }
        if one_left {
            // What it held is free now.
            self.running.values().for_each(|(worker, _)| worker.signal.noticed());
            self.context.steering.noticed();
        }
        for (key, live) in handled {
            if !self.running.contains_key(key) {
                self.start(live);
            }
        }
    }

    fn start(&mut self, live: &Arc<Live>) {
        let worker = Worker {
            signal: Arc::default(),
            permits: self.permits.clone(),
            stop: self.shutdown.child_token(),
        };
        worker.signal.edited();
        let work = MeshWork::new(
            self.context.clone(),
            live.clone(),
            worker.signal.clone(),
            self.gauges.clone(),
        );
        let key = live.key.clone();
        self.running.insert(key.clone(), (worker.clone(), live.clone()));
        self.tasks.spawn(async move {
            worker.drive(work).await;
            key
        });
    }
}
