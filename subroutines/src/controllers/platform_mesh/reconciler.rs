//! One pass over one PlatformMesh: it runs the chain, and then writes the events and the status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use platform_mesh_api::{PlatformMeshStatus, Reason};
use tracing::Instrument;

use super::chain::{self, ChainMemory};
use super::components::ComponentStates;
use super::decode::decode;
use super::ending::ChainResult;
use super::env::Env;
use super::installed_crd::InstalledCrd;
use super::switches::{CONTROLLER, register_subroutines};
use super::{events, gauges, status, status_size};
use crate::base::text::some_of;
use crate::controllers::Context;
use crate::controllers::policy::WRITE_POLICY;
use crate::model::kinds;
use crate::object::{Key, Kind, Live, Peers, manager_of};
use crate::runtime::apply::{Applier, Event, Mode};
use crate::runtime::cluster::{Failure, Retry, Signal};
use crate::runtime::dispatcher::{self, Reconcile};
use crate::runtime::status::{StatusUpdate, StatusWriter};
use crate::runtime::worker::PassResult;
use crate::runtime::{Sample, Workers, conditions, metrics};
use crate::settings::Switches;

/// Keeps a reconciler for each PlatformMesh, until the shutdown.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    register_metrics(context.settings.enabled);
    let handles = |live: &Live| context.handles(live);
    let make = |key, signal| Reconciler::new(context.clone(), key, signal);
    dispatcher::run(context.runtime.clone(), workers, handles, make).await;
}

pub(crate) fn register_metrics(switches: Switches) {
    register_subroutines(switches);
    for kind in kinds::delivered().chain([Kind::RESOURCE]) {
        metrics::register_writes(kind);
    }
}

/// Runs the chain for one PlatformMesh, again and again.
pub struct Reconciler {
    context: Arc<Context>,
    key: Key,
    applier: Applier,
    memory: ChainMemory,
    crd: InstalledCrd,
    status_writer: StatusWriter<PlatformMeshStatus>,
    retry: Retry,
    /// The end of the latest outage that `memory` has taken into account.
    last_outage: Option<Instant>,
    /// As of the latest pass. Only a metric shows it.
    is_rollout_active: bool,
}

/// What a pass found.
#[derive(Default)]
pub struct Report {
    /// The status, whole even where the installed CRD cannot store it.
    pub status: PlatformMeshStatus,
    /// How many objects someone else holds or keeps changing.
    pub contested: usize,
    /// When the token in each Secret expires.
    pub tokens: Vec<(Key, Timestamp)>,
    /// Whether it wrote anything but the status.
    pub wrote: bool,
    /// Whether a subroutine or the status write failed.
    pub failed: bool,
}

impl Reconcile for Reconciler {
    const KIND: Kind = Kind::PLATFORM_MESH;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Live, all: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let span = tracing::info_span!("reconcile", platformmesh = %live.key);
        let Report { status, contested, tokens, wrote, failed } =
            self.reconcile(live, all).instrument(span).await;
        let samples =
            gauges::samples(&live.key, &status, contested, &tokens, self.is_rollout_active);
        (PassResult { failed, wrote }, samples)
    }
}

impl Reconciler {
    /// `signal` is triggered whenever another pass is due.
    pub fn new(context: Arc<Context>, key: Key, signal: Arc<Signal>) -> Self {
        let manager = manager_of(Self::KIND, &key);
        let applier = Applier::new(manager, &WRITE_POLICY, context.fence.clone(), signal);
        let applier = context.confine(applier, key.namespace());
        let (memory, crd, status_writer, retry, last_outage, is_rollout_active) =
            Default::default();
        Self {
            context,
            key,
            applier,
            memory,
            crd,
            status_writer,
            retry,
            last_outage,
            is_rollout_active,
        }
    }

    /// Runs one pass over `live`, which is one of `all` PlatformMeshes.
    pub async fn reconcile(&mut self, live: &Live, all: Arc<[Arc<Live>]>) -> Report {
        let (mesh, spec_error) = decode(live);
        let mode = if mesh.spec.suspend { Mode::Observe } else { Mode::Write };
        self.applier.begin_pass(mode, Peers::new(Self::KIND, all));

        let last_outage = self.context.runtime.last_outage_ended();
        if std::mem::replace(&mut self.last_outage, last_outage) != last_outage {
            // If etcd was restored, a revision that only the memory has is not lost, but undone.
            self.memory.forget_the_cluster();
        }

        let components = ComponentStates::default();
        let (context, applier, spec_error) = (&*self.context, &self.applier, spec_error.as_ref());
        let env = Env { context, applier, live, mesh: &mesh, spec_error, components: &components };
        let result = chain::run(&env, &mut self.memory).await;
        let journal = applier.take_journal();
        let Some(ChainResult { ending, tokens }) = result else { return Report::default() };

        self.is_rollout_active =
            ending.as_ref().is_ok_and(|pass| pass.rollout.as_ref().is_some_and(|it| it.is_active));
        let (states, now) = (components.finish(), Timestamp::now());
        let (recovery, mut status) = match ending {
            Ok(mut pass) => {
                let recovery = pass.plan.as_mut().and_then(|plan| plan.recovery.take());
                (recovery, status::after_completed(&mesh, pass, states, now))
            }
            Err(stopped) => (None, status::after_stopped(&mesh, stopped, states, now)),
        };
        status.tenancy = Some(context.settings.tenancy.status(self.key.namespace()));
        let applied = applied_event(&journal.changes, status.revision);
        let wrote = applied.is_some();
        for event in recovery.iter().chain(&applied) {
            applier.record_event(&context.runtime, Self::KIND, live, event).await;
        }
        let written = self.write_status(live, &mesh.status.unwrap_or_default(), &status).await;
        if let Err(failure) = &written {
            tracing::warn!("{failure}");
        }
        self.applier.reader.end_pass();

        let has = |reason: Reason| status.conditions.iter().any(|it| it.reason == reason.as_str());
        let must_retry = written.is_err() || has(Reason::Error);
        self.schedule_retry(must_retry, &status);
        let failed = must_retry || has(Reason::InvalidInput);
        Report { status, contested: journal.conflicts, tokens, wrote, failed }
    }

    async fn write_status(
        &mut self,
        live: &Live,
        before: &PlatformMeshStatus,
        status: &PlatformMeshStatus,
    ) -> Result<(), Failure> {
        let (applier, cluster) = (&self.applier, &self.context.runtime);
        self.crd.refresh(applier, cluster).await;
        let mut status = self.crd.storable(status);
        status_size::fit(&mut status, live);
        let status = &status;
        let update = StatusUpdate {
            before,
            status,
            is_only_progress: status::is_only_progress(before, status),
            // The longer the status, the more each write costs the server.
            interval: Duration::from_millis(1000 + 2 * status.components.len() as u64),
            events: events::events(before, status),
        };
        self.status_writer.write(applier, cluster, (Self::KIND, live), update).await
    }

    fn schedule_retry(&mut self, failed: bool, status: &PlatformMeshStatus) {
        let Some(delay) = self.retry.after_pass(failed, self.applier.reader.signal()) else {
            return;
        };
        for condition in conditions::of_subroutines(&status.conditions) {
            if condition.reason == Reason::Error.as_str() {
                metrics::count_requeue(CONTROLLER, &condition.type_, delay);
            }
        }
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        self.context.release_indexes.remove(&self.key);
    }
}

/// The one event for all writes of a pass.
fn applied_event(changes: &[String], revision: Option<i64>) -> Option<Event> {
    if changes.is_empty() {
        return None;
    }
    let revision = revision.map(|number| format!("revision {number}: ")).unwrap_or_default();
    Some(Event::normal("Applied", revision + &some_of(changes, "; ")))
}
