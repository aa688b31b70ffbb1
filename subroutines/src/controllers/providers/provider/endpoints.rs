//! Finds the Providers: one dispatcher for each endpoint of their export, as endpoints come and go.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::chain::CONTROLLER;
use super::reconciler::ProviderReconciler;
use crate::controllers::Context;
use crate::controllers::providers::pass::WRITE_POLICY;
use crate::kcp::{KcpMemory, KcpPass, VirtualWorkspace};
use crate::model::kcp::{Address, WorkspacePath};
use crate::object::{Key, Kind, Live};
use crate::runtime::cluster::Signal;
use crate::runtime::{Applier, Blocked, Workers, dispatcher, metrics};

const REST: Duration = Duration::from_millis(100);

struct Endpoint {
    workspace: VirtualWorkspace,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// Follows the endpoints until the shutdown. kcp, its admin's Secret and the export may be absent for good.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    metrics::register_controller(CONTROLLER);
    let signal = Arc::new(Signal::default());
    // This applier never begins a pass, so it can only read.
    let applier = Applier::new(String::new(), &WRITE_POLICY, context.fence.clone(), signal.clone());
    let (mut running, mut reported) = (Vec::new(), None);
    let follow = async {
        loop {
            let blocked = match find(&context, &applier).await {
                Ok(found) => update(&mut running, found, &context, &workers).await.err(),
                // The running dispatchers go on, since kcp may only be down for a while.
                Err(blocked) => Some(blocked),
            };
            if let Some(blocked) = blocked.as_ref().filter(|_| blocked != reported) {
                tracing::info!(cause = blocked.message, "cannot look for Providers just now");
            }
            reported = blocked;
            applier.reader.end_pass();
            signal.wait(REST).await;
        }
    };
    workers.shutdown.run_until_cancelled(follow).await;
    for endpoint in running {
        let _ = endpoint.task.await;
    }
}

async fn find(context: &Context, applier: &Applier) -> Result<Vec<VirtualWorkspace>, Blocked> {
    let flags = &context.settings.providers;
    let workspace = WorkspacePath::parse(&flags.slice_workspace).map_err(Blocked::invalid)?;
    let slice = Address::new(&workspace, Kind::ENDPOINT_SLICE, "", &flags.slice_name);
    let (nobody, memory, pass) =
        (Key::new("", ""), KcpMemory::default(), KcpPass::without_budget());
    context
        .kcp(applier, &nobody, &memory, &pass)
        .admin_unchecked()
        .await?
        .virtual_workspaces(&slice)
        .await
}

/// New credentials make a new endpoint. The old endpoint ends first, so no Provider has two reconcilers.
async fn update(
    running: &mut Vec<Endpoint>,
    found: Vec<VirtualWorkspace>,
    context: &Arc<Context>,
    workers: &Workers,
) -> Result<(), Blocked> {
    while let Some(index) = running.iter().position(|old| !found.contains(&old.workspace)) {
        running[index].stop.cancel();
        let _ = (&mut running[index].task).await;
        running.swap_remove(index);
    }
    let mut blockers = Vec::new();
    for workspace in found {
        if running.iter().all(|endpoint| endpoint.workspace != workspace) {
            match start(workspace, context.clone(), workers.stoppable()) {
                Ok(endpoint) => running.push(endpoint),
                Err(blocked) => blockers.push(blocked),
            }
        }
    }
    Blocked::any_of(blockers)
}

fn start(
    workspace: VirtualWorkspace,
    context: Arc<Context>,
    workers: Workers,
) -> Result<Endpoint, Blocked> {
    let everywhere = Arc::new(workspace.everywhere()?);
    let (stop, own) = (workers.shutdown.clone(), workspace.clone());
    let task = tokio::spawn(async move {
        let handles = |live: &Live| context.handles(live);
        let make = |key, signal| ProviderReconciler::new(context.clone(), own.clone(), key, signal);
        dispatcher::run(everywhere, workers, handles, make).await;
    });
    Ok(Endpoint { workspace, stop, task })
}
