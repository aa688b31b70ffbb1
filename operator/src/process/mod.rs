//! The life of the operator's process: start, lead, stop.

mod allocator;
mod clusters;
mod election;
mod endpoints;
mod runner;
mod server;
mod signals;
mod telemetry;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use platform_mesh_subroutines::runtime::cluster::Fence;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, info, info_span, warn};

use crate::flags::OperatorFlags;
use election::Election;
use platform_mesh_subroutines::controllers;
use platform_mesh_subroutines::runtime::{Gauges, Workers};
pub(crate) use runner::run_module;
use signals::Signals;
use telemetry::Telemetry;

/// Passes mostly wait for the API server, and every further thread costs memory.
const WORKER_THREADS: usize = 2;

/// Runs the operator until it is told to stop or loses its lease.
///
/// Passes have their own threads. Probes, signals and the lease stay on the main thread, where a long
/// computation cannot delay them: one missed liveness probe restarts the Pod.
pub(crate) fn run(flags: &OperatorFlags) -> Result<()> {
    allocator::configure();
    let supervisor = Builder::new_current_thread().enable_all().build()?;
    let workers =
        Builder::new_multi_thread().worker_threads(WORKER_THREADS).enable_all().build()?;
    let outcome = supervisor.block_on(async {
        let telemetry = Telemetry::start(&flags.log, &flags.tracing)?;
        let outcome = supervise(flags, workers.handle()).await;
        telemetry.flush().await;
        outcome
    });
    workers.shutdown_background();
    supervisor.shutdown_background();
    outcome
}

async fn supervise(flags: &OperatorFlags, threads: &Handle) -> Result<()> {
    let mut signals = Signals::listen()?;
    let (shutdown, gauges) = (CancellationToken::new(), Gauges::default());
    let (context, mut election, fence) =
        start(flags, threads, &gauges).instrument(info_span!("start")).await?;

    let elected = tokio::select! {
        () = election.win() => true,
        () = signals.next() => false,
    };
    let outcome = if elected {
        let concurrency = flags.process.max_concurrent_reconciles.get();
        let workers = Workers::new(concurrency, shutdown.clone(), gauges);
        let controller = threads.spawn(controllers::run(Arc::new(context), workers));
        let timeout = flags.process.shutdown_timeout;
        tokio::select! {
            // The lease is renewed while passes finish, too.
            lost = election.hold() => return Err(lost.into()),
            outcome = work_until_stopped(controller, &mut signals, &shutdown, timeout) => outcome,
        }
    } else {
        Ok(Passes::Finished)
    };
    fence.close();
    // Otherwise writes may be in flight, and the next leader must wait for the lease to run out.
    if outcome? != Passes::Finished {
        warn!("passes still run after --shutdown-timeout");
        return Ok(());
    }
    tokio::select! {
        () = election.resign() => info!("stopped"),
        () = signals.next() => bail!("aborted by a second signal"),
    }
    Ok(())
}

async fn start(
    flags: &OperatorFlags,
    threads: &Handle,
    gauges: &Gauges,
) -> Result<(controllers::Context, Election, Fence)> {
    let process = &flags.process;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        region = process.region,
        environment = process.environment,
        image_name = process.image_name,
        image_tag = process.image_tag,
        "starting"
    );
    for warning in flags.warnings() {
        warn!("{warning}");
    }
    let own = clusters::own(&flags.clusters).await?;
    let settings = flags.settings(own.default_namespace())?;
    let reads_own_pod = settings.kcp.istio && !settings.kcp.is_local;
    let clients = clusters::connect(&flags.clusters, reads_own_pod, threads).await?;
    endpoints::serve(&flags.servers, gauges.clone()).await?;
    let lease = process.leader_election_id.clone();
    let (election, fence) = if process.leader_elect {
        let fence = Fence::closed();
        (Election::among_replicas(own, lease, fence.clone()), fence)
    } else {
        (Election::Unopposed(lease), Fence::open())
    };
    Ok((controllers::Context::new(clients, settings, fence.clone()), election, fence))
}

#[derive(PartialEq)]
enum Passes {
    Finished,
    StillRunning,
}

/// The first signal lets running passes finish, and the second does not.
async fn work_until_stopped(
    mut controller: JoinHandle<()>,
    signals: &mut Signals,
    shutdown: &CancellationToken,
    timeout: Duration,
) -> Result<Passes> {
    let finished =
        |ended: Result<(), _>| ended.map(|()| Passes::Finished).context("the controller failed");
    tokio::select! {
        ended = &mut controller => return finished(ended),
        () = signals.next() => {}
    }
    info!("stopping: running passes may finish");
    shutdown.cancel();
    tokio::select! {
        ended = &mut controller => finished(ended),
        () = signals.next() => bail!("aborted by a second signal"),
        () = tokio::time::sleep(timeout) => Ok(Passes::StillRunning),
    }
}
