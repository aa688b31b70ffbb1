//! One pass over one PlatformMesh: the chain, and then the events and the status.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use platform_mesh_api::{ConditionType, PlatformMesh, PlatformMeshStatus};
use tracing::Instrument;

use super::chain::{self, ChainMemory};
use super::decode::decode;
use super::deliver::rollout;
use super::env::Env;
use super::kcp::provider_secret;
use super::plan::InForce;
use super::status::{self, Carryover, InstalledCrd, PassEnd};
use super::switches::{CONTROLLER, register_subroutines};
use crate::controllers::Context;
use crate::controllers::policy::WRITE_POLICY;
use crate::delivery::WorkloadMemory;
use crate::kcp::{KcpMemory, KcpPass};
use crate::model::kinds;
use crate::object::{Key, Kind, Live, ObjectRef, Peers};
use crate::runtime::dispatcher::Reconcile;
use crate::runtime::{
    Conclusion, Frame, Mode, PassResult, Sample, StatusUpdate, Subject, Workers, dispatcher,
    metrics,
};

/// Keeps a reconciler for each PlatformMesh, until the shutdown.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    register_subroutines(context.settings.enabled);
    for kind in kinds::delivered().chain([Kind::RESOURCE]) {
        metrics::register_writes(kind);
    }
    let make = |key: Key, signal| {
        let applier = context.applier(Kind::PLATFORM_MESH, &key, &WRITE_POLICY, signal);
        MeshReconciler {
            context: context.clone(),
            frame: Frame::new(CONTROLLER, context.confine(applier, key.namespace())),
            key,
            memory: ChainMemory::default(),
            progress: Carryover::default(),
            kcp: KcpMemory::default(),
            workloads: WorkloadMemory::default(),
            crd: InstalledCrd::default(),
            last_outage: None,
            last_pass: None,
        }
    };
    dispatcher::run(context.runtime.clone(), workers, |live| context.handles(live), make).await;
}

struct MeshReconciler {
    context: Arc<Context>,
    key: Key,
    frame: Frame<PlatformMeshStatus>,
    memory: ChainMemory,
    progress: Carryover,
    kcp: KcpMemory,
    workloads: WorkloadMemory,
    crd: InstalledCrd,
    /// The end of the latest outage that `memory` and `progress` have taken into account.
    last_outage: Option<Instant>,
    /// Kept while components wait for their turn.
    last_pass: Option<LastPass>,
}

/// What the steps of a rollout go by until the next pass.
struct LastPass {
    live: Arc<Live>,
    mesh: PlatformMesh,
    in_force: InForce,
    /// When the next soak time or timeout ends.
    step_due: Option<Instant>,
    /// When the status may next show the rollout's progress.
    status_due: Instant,
}

impl Reconcile for MeshReconciler {
    const KIND: Kind = Kind::PLATFORM_MESH;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Arc<Live>, all: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let span = tracing::info_span!("reconcile", platformmesh = %live.key);
        let result = self.reconcile(live, all).instrument(span).await;
        let signal = self.frame.applier.reader.signal();
        match &self.last_pass {
            Some(last) => signal.take_steps(last.step_due),
            None => signal.end_steps(),
        }
        result
    }

    async fn step(&mut self, changed: BTreeSet<ObjectRef>) {
        let (context, applier, kcp_pass) =
            (&*self.context, &self.frame.applier, KcpPass::default());
        let Some(LastPass { live, mesh, in_force, status_due, .. }) = &self.last_pass else {
            return;
        };
        applier.reader.signal().wake_at(*status_due);
        applier.reader.keep_watches();
        let env = Env {
            context,
            applier,
            live,
            mesh,
            kcp: context.kcp(applier, &live.key, &self.kcp, &kcp_pass),
            workloads: &self.workloads,
        };
        let step = rollout::step(
            &env,
            in_force,
            &changed,
            &mut self.progress.reports,
            &mut self.memory.rollout,
        );
        step.instrument(tracing::info_span!("step", platformmesh = %live.key)).await;
    }
}

impl MeshReconciler {
    async fn reconcile(
        &mut self,
        live: &Arc<Live>,
        all: Arc<[Arc<Live>]>,
    ) -> (PassResult, Vec<Sample>) {
        self.last_pass = None;
        let (mut mesh, spec_error) = decode(live);
        let mode = if mesh.spec.suspend { Mode::Observe } else { Mode::Write };
        self.frame.applier.begin_pass(mode, Peers::new(Self::KIND, all));
        let last_outage = self.context.runtime.last_outage_ended();
        if std::mem::replace(&mut self.last_outage, last_outage) != last_outage {
            // If etcd was restored, a revision that only the memory has is not lost, but undone.
            (self.memory, self.progress, self.workloads) = Default::default();
        }
        if let Some(status) = &mesh.status {
            self.progress.recall(status);
        }

        let (context, applier, kcp_pass) =
            (&*self.context, &self.frame.applier, KcpPass::default());
        let kcp = context.kcp(applier, &live.key, &self.kcp, &kcp_pass);
        let env = Env { context, applier, live, mesh: &mesh, kcp, workloads: &self.workloads };
        let (mut conclusion, end) = if let Some(error) = spec_error {
            (Conclusion::of([(ConditionType::Profile.as_str(), Err(error))]), PassEnd::Interrupted)
        } else if live.deleting {
            match Box::pin(chain::tear_down(&env, &mut self.memory)).await {
                Some(unfinished) => unfinished,
                None => return (self.frame.end(&Conclusion::default()), Vec::new()),
            }
        } else if let Err(failure) = chain::add_finalizer(&env).await {
            (failure.into(), PassEnd::Interrupted)
        } else {
            let (conclusion, findings) =
                Box::pin(chain::converge(&env, &self.progress, &mut self.memory)).await;
            (conclusion, PassEnd::Converged(findings.into()))
        };
        let tokens = provider_secret::renew_tokens(&env).await;

        let mut status = status::next_status(&mesh, &mut conclusion, &end, Timestamp::now());
        status.tenancy = Some(context.settings.tenancy.status(self.key.namespace()));
        let subject = Subject { cluster: &context.runtime, kind: Self::KIND, live };
        let (mut is_rollout_active, mut steps) = (false, None);
        if let PassEnd::Converged(findings) = end {
            if let Some(event) = &findings.plan.recovery {
                applier.record_event(subject, event).await;
            }
            is_rollout_active = findings.rollout.is_active;
            steps = findings.rollout.next_step.zip(findings.in_force);
            self.progress = findings.progress;
        }
        let revision = status.revision.map(|number| format!("revision {number}: "));
        self.frame.announce_writes(subject, &revision.unwrap_or_default()).await;
        let conflicts = applier.conflicts();

        self.crd.refresh(applier, &context.runtime).await;
        let (before, mut stored) =
            (mesh.status.take().unwrap_or_default(), self.crd.storable(&status));
        status::fit(&mut stored, live);
        // The longer the status, the more each write costs the server.
        let interval = Duration::from_millis(1000 + 2 * stored.components.len() as u64);
        let update = StatusUpdate {
            is_only_progress: status::is_only_progress(&before, &stored),
            interval,
            events: status::events(&before, &stored),
            ..StatusUpdate::new(&before, &stored)
        };
        let result = self.frame.finish(subject, &conclusion, update).await;
        let status_due = Instant::now() + interval;
        self.last_pass = steps.map(|(step_due, in_force)| LastPass {
            live: live.clone(),
            mesh,
            in_force,
            step_due,
            status_due,
        });
        (result, status::samples(&self.key, &status, conflicts, &tokens, is_rollout_active))
    }
}

impl Drop for MeshReconciler {
    fn drop(&mut self) {
        self.context.release_indexes.remove(&self.key);
    }
}
