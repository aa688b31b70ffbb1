//! One pass over one PlatformMesh, from reading it to its status and events.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use platform_mesh_api::{
    ConditionType, DeletionPolicy, FINALIZER, PlatformMesh, PlatformMeshStatus, Reason,
};
use serde::Deserialize;

use super::measure::count_requeue;
use super::pass::Memory;
use super::report::Publisher;
use super::{Context, Pass, profile, status, wait};
use crate::apply::{Applier, Halt, Mode, Notice, Peers};
use crate::cluster::{Failure, Fault, Retry, Signal};
use crate::object::{Key, Kind, Live, manager_of};
use crate::profile::Directory;
use crate::text::some_of;

/// Runs the chain for one PlatformMesh, again and again.
pub struct Reconciler {
    context: Arc<Context>,
    key: Key,
    applier: Applier,
    memory: Memory,
    publisher: Publisher,
    retry: Retry,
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

impl Reconciler {
    /// `signal` is raised whenever another pass is due.
    pub fn new(context: Arc<Context>, key: Key, signal: Arc<Signal>) -> Self {
        let applier = Applier::new(manager_of(&key), context.fence.clone(), signal);
        let (memory, publisher, retry) = Default::default();
        Self { context, key, applier, memory, publisher, retry }
    }

    /// Runs one pass over `live`, which is one of `all` PlatformMeshes.
    pub async fn reconcile(&mut self, live: &Live, all: Arc<[Arc<Live>]>) -> Report {
        let (mesh, unreadable) = decode(live);
        let mode = if mesh.spec.suspend { Mode::Observe } else { Mode::Write };
        self.applier.begin_pass(mode, Peers(all));
        let before = mesh.status.clone().unwrap_or_default();
        self.memory.record.last_ready =
            self.memory.record.last_ready.or(before.last_ready_revision);

        let passed = match unreadable {
            Some(halt) => Ok(Some((
                status::halted(&mesh, Some(ConditionType::Profile), &halt, Timestamp::now()),
                Vec::new(),
            ))),
            None if live.deleting => self.finalize(live, &mesh).await,
            None => self.process(live, &mesh).await.map(Some),
        };
        let is_gone = matches!(passed, Ok(None));
        let tokens = if is_gone { Vec::new() } else { self.renew_tokens(&mesh).await };
        let journal = self.applier.take_journal();
        let mut report = Report {
            contested: journal.contested,
            tokens,
            wrote: !journal.changes.is_empty(),
            ..Report::default()
        };
        let (status, mut notices) = match passed {
            Ok(Some(passed)) => passed,
            Ok(None) => return report,
            Err(failure) => {
                (status::halted(&mesh, None, &failure.into(), Timestamp::now()), Vec::new())
            }
        };
        if report.wrote {
            let revision =
                status.revision.map(|number| format!("revision {number}: ")).unwrap_or_default();
            notices.push(Notice::normal("Applied", revision + &some_of(journal.changes, "; ")));
        }

        for notice in &notices {
            self.applier.announce(&self.context.runtime, Kind::PLATFORM_MESH, live, notice).await;
        }
        let published =
            self.publisher.publish(&self.context, &self.applier, live, &before, &status).await;
        let unpublished = published.inspect_err(|failure| tracing::warn!("{failure}")).is_err();
        self.applier.reader.end_pass();

        let has = |reason: Reason| {
            status.conditions.iter().any(|condition| condition.reason == reason.as_str())
        };
        if unpublished || has(Reason::Error) {
            self.schedule_retry(&status);
        } else {
            self.retry = Retry::quick();
        }
        report.failed = unpublished || has(Reason::Error) || has(Reason::InvalidInput);
        Report { status, ..report }
    }

    async fn process(
        &mut self,
        live: &Live,
        mesh: &PlatformMesh,
    ) -> Result<(PlatformMeshStatus, Vec<Notice>), Failure> {
        let finalizers = mesh.finalizers();
        if deletes(mesh) && !mesh.spec.suspend && !finalizers.iter().any(|name| name == FINALIZER) {
            let with_ours = [finalizers, &[FINALIZER.to_owned()]].concat();
            self.applier
                .set_finalizers(&self.context.runtime, live, finalizers, &with_ours)
                .await?;
        }

        let switches = self.context.settings.enabled;
        let mut pass = Pass::new(&self.context, &self.key, mesh, &self.applier, &mut self.memory);
        if !switches.deployment {
            // Users' own Resources still go where the profile, if there is one, puts releases.
            let placement = profile::read(&mut pass)
                .await
                .map(|blueprint| blueprint.directory.without_ownership());
            let placement = placement.unwrap_or_else(|_| Directory::empty(self.key.namespace()));
            self.context.publish(&self.key, Some(Arc::new(placement)));
        }
        super::run(&mut pass).await;
        if !switches.wait {
            // Nothing waits for the releases, but their states are still shown.
            wait::releases(&mut pass).await;
        }
        let is_up = |(type_, outcome): &(ConditionType, Result<_, _>)| {
            *type_ <= ConditionType::Plan || outcome.is_ok()
        };
        if pass.outcomes.iter().all(is_up) {
            let in_force = pass.revision.as_ref().map(|revision| revision.number);
            pass.memory.record.last_ready = in_force.or(pass.memory.record.last_ready);
        }
        Ok((status::after(&pass, Timestamp::now()), pass.notices))
    }

    /// Returns a status only while something blocks the deletion.
    async fn finalize(
        &mut self,
        live: &Live,
        mesh: &PlatformMesh,
    ) -> Result<Option<(PlatformMeshStatus, Vec<Notice>)>, Failure> {
        // The Go operator may have added its finalizer twice.
        let others: Vec<String> =
            mesh.finalizers().iter().filter(|name| *name != FINALIZER).cloned().collect();
        if others.len() == mesh.finalizers().len() {
            return Ok(None);
        }
        if deletes(mesh) {
            let mut pass =
                Pass::new(&self.context, &self.key, mesh, &self.applier, &mut self.memory);
            if let Err((step, halt)) = super::tear_down(&mut pass).await {
                let halt = Halt::new(halt.reason, format!("the deletion waits: {}", halt.message));
                pass.revision = None;
                let status = status::halted(mesh, Some(step), &halt, Timestamp::now());
                return Ok(Some((
                    PlatformMeshStatus { components: status::components(&pass), ..status },
                    pass.notices,
                )));
            }
        }
        match self
            .applier
            .set_finalizers(&self.context.runtime, live, mesh.finalizers(), &others)
            .await
        {
            Ok(_) | Err(Failure { fault: Fault::Status(404), .. }) => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// An expired token stops a service, so this goes on whatever the chain or `spec.suspend` say.
    async fn renew_tokens(&mut self, mesh: &PlatformMesh) -> Vec<(Key, Timestamp)> {
        if !self.context.settings.enabled.provider_secret {
            return Vec::new();
        }
        self.applier.lift_suspension();
        let pass = Pass::new(&self.context, &self.key, mesh, &self.applier, &mut self.memory);
        pass.kcp().renew_tokens(&mesh.spec).await
    }

    fn schedule_retry(&mut self, status: &PlatformMeshStatus) {
        let delay = self.retry.next_delay();
        self.applier.reader.signal().wake_at(Instant::now() + delay);
        for step in super::CHAIN.iter().map(|step| step.condition()) {
            if status
                .condition(step)
                .is_some_and(|condition| condition.reason == Reason::Error.as_str())
            {
                count_requeue(step, delay);
            }
        }
    }
}

impl Drop for Reconciler {
    fn drop(&mut self) {
        self.context.publish(&self.key, None);
    }
}

fn deletes(mesh: &PlatformMesh) -> bool {
    mesh.spec.deletion_policy == Some(DeletionPolicy::Delete)
}

/// The PlatformMesh; or, if its spec cannot be read, the rest of it and the reason.
fn decode(live: &Live) -> (PlatformMesh, Option<Halt>) {
    #[derive(Deserialize, Default)]
    struct Spec {
        #[serde(default)]
        spec: platform_mesh_api::PlatformMeshSpec,
    }
    #[derive(Deserialize, Default)]
    struct Status {
        status: Option<PlatformMeshStatus>,
    }
    #[derive(Deserialize, Default)]
    struct Metadata {
        metadata: ObjectMeta,
    }
    // Apart, so that a status from another release cannot make the spec unreadable.
    let Status { status } = live.decode().unwrap_or_default();
    let Metadata { metadata } = live.decode().unwrap_or_default();
    let spec = live
        .decode::<Spec>()
        .map_err(|why| Halt::invalid(format!("the spec cannot be read: {why}")));
    let unreadable = spec.as_ref().err().cloned();
    (PlatformMesh { metadata, spec: spec.unwrap_or_default().spec, status }, unreadable)
}
