//! One pass over one Module.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use platform_mesh_api::{ModuleStatus, Reason};
use tracing::Instrument;

use super::chain::{self, CONTROLLER};
use super::env::ModuleEnv;
use super::{runs, status};
use crate::controllers::Context;
use crate::model::module::ModuleObjects;
use crate::object::{Key, Kind, Live, Peers, Rules, manager_of};
use crate::runtime::apply::{Applier, Mode, WritePolicy};
use crate::runtime::cluster::Retry;
use crate::runtime::dispatcher::{self, Reconcile};
use crate::runtime::status::{StatusUpdate, StatusWriter};
use crate::runtime::worker::PassResult;
use crate::runtime::{Sample, Workers, metrics};

const WRITE_POLICY: WritePolicy = WritePolicy {
    rules: |_| &Rules::DEFAULT,
    is_own_manager: |_, manager| Kind::MODULE.has_manager(manager),
    has_written: |live| live.managers_for(Kind::MODULE).next().is_some(),
};

/// Keeps a reconciler for each Module, until the shutdown.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    for result in runs::RESULTS {
        metrics::count_module_runs(result, 0);
    }
    let handles = |live: &Live| context.handles(live);
    let make = |key: Key, signal| {
        let (manager, fence) = (manager_of(Kind::MODULE, &key), context.fence.clone());
        let applier = Applier::new(manager, &WRITE_POLICY, fence, signal).counting_as("module");
        let applier = context.confine(applier, key.namespace());
        let (status_writer, retry) = Default::default();
        ModuleReconciler { context: context.clone(), applier, status_writer, retry }
    };
    dispatcher::run(context.infra.clone(), workers, handles, make).await;
}

struct ModuleReconciler {
    context: Arc<Context>,
    applier: Applier,
    status_writer: StatusWriter<ModuleStatus>,
    retry: Retry,
}

impl Reconcile for ModuleReconciler {
    const KIND: Kind = Kind::MODULE;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Live, _: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let span = tracing::info_span!("reconcile", module = %live.key);
        Box::pin(self.reconcile(live)).instrument(span).await
    }
}

impl ModuleReconciler {
    async fn reconcile(&mut self, live: &Live) -> (PassResult, Vec<Sample>) {
        self.applier.begin_pass(Mode::Write, Peers::default());
        let (context, applier, now) = (&*self.context, &self.applier, Timestamp::now());
        let (cluster, before) = (&context.infra, status::stored(live));
        let env =
            ModuleEnv { context, applier, cluster, live, objects: ModuleObjects(&live.key), now };
        let ending = chain::run(&env, &before).await.transpose();
        applier.take_journal();
        applier.reader.end_pass();
        let Some(ending) = ending else { return Default::default() };

        // A run that has failed is tried again on its own schedule, so only requests count here.
        let mut failed = match &ending {
            Ok(report) => report.has_failed_request(),
            Err(blocked) => blocked.reason == Reason::Error,
        };
        let status = status::after(live, &before, ending, now);
        let update = StatusUpdate {
            before: &before,
            status: &status,
            is_only_progress: false,
            interval: Duration::from_secs(1),
            events: status::event(&before, &status).into_iter().collect(),
        };
        if let Err(failure) =
            self.status_writer.write(applier, cluster, (Kind::MODULE, live), update).await
        {
            tracing::warn!("{failure}");
            failed = true;
        }
        self.retry.after_pass(failed, applier.reader.signal());
        (PassResult { failed, wrote: false }, status::samples(&live.key, &status))
    }
}
