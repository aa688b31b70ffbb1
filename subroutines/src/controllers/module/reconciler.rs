//! One pass over one Module.

use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::ModuleStatus;
use tracing::Instrument;

use super::chain::{self, CONTROLLER};
use super::env::ModuleEnv;
use super::queue::{QueuePlace, RunQueue};
use super::{runs, status};
use crate::controllers::Context;
use crate::model::module::ModuleObjects;
use crate::object::{Key, Kind, Live, Peers, Rules};
use crate::runtime::cluster::Signal;
use crate::runtime::dispatcher::{self, Reconcile};
use crate::runtime::{
    Conclusion, Frame, Mode, PassResult, Sample, StatusUpdate, Subject, Workers, WritePolicy,
    metrics, stored_status,
};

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
    let queue = RunQueue::new(context.settings.modules.max_runs.into());
    let make = |key: Key, signal: Arc<Signal>| {
        let is_tenants = context.settings.tenancy.tenant(key.namespace()).is_some();
        let place = QueuePlace {
            queue: queue.clone(),
            module: key.clone(),
            is_tenants,
            signal: signal.clone(),
        };
        let applier =
            context.applier(Kind::MODULE, &key, &WRITE_POLICY, signal).counting_as("module");
        let frame = Frame::new(CONTROLLER, context.confine(applier, key.namespace()));
        ModuleReconciler { context: context.clone(), frame, place }
    };
    dispatcher::run(context.infra.clone(), workers, handles, make).await;
}

struct ModuleReconciler {
    context: Arc<Context>,
    frame: Frame<ModuleStatus>,
    place: QueuePlace,
}

impl Reconcile for ModuleReconciler {
    const KIND: Kind = Kind::MODULE;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Arc<Live>, all: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let span = tracing::info_span!("reconcile", module = %live.key);
        Box::pin(self.reconcile(live, &all)).instrument(span).await
    }
}

impl ModuleReconciler {
    async fn reconcile(&mut self, live: &Live, all: &[Arc<Live>]) -> (PassResult, Vec<Sample>) {
        self.frame.applier.begin_pass(Mode::Write, Peers::default());
        let (context, applier, now) = (&*self.context, &self.frame.applier, Timestamp::now());
        let (cluster, before) = (&context.infra, stored_status(live).unwrap_or_default());
        let env = ModuleEnv {
            context,
            applier,
            cluster,
            live,
            objects: ModuleObjects(&live.key),
            now,
            place: &self.place,
            all,
        };
        let result = chain::run(&env, &before).await;
        self.place.set_activity(None);
        if !matches!(&result, Ok(Some((_, report))) if report.is_queued) {
            self.place.stop_waiting();
        }
        let (conclusion, report) = match result {
            Ok(Some((conclusion, report))) => (conclusion, Some(report)),
            Ok(None) => return (self.frame.end(&Conclusion::default()), Vec::new()),
            Err(blocked) => (blocked.into(), None),
        };
        let status = status::after(live, &before, &conclusion, report, now);
        let events = status::event(&before, &status).into_iter().collect();
        let update = StatusUpdate { events, ..StatusUpdate::new(&before, &status) };
        let result = self
            .frame
            .finish(Subject { cluster, kind: Self::KIND, live }, &conclusion, update)
            .await;
        (result, status::samples(&live.key, &status, &conclusion))
    }
}
