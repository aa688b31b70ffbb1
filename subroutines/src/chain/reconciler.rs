//! One pass over one PlatformMesh, from reading it to its status and events.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use platform_mesh_api::{ConditionType, PlatformMesh, PlatformMeshStatus, Reason};

use super::measure::count_requeue;
use super::pass::Memory;
use super::report::Publisher;
use super::{Context, Pass, deletion, health, mesh, profile, status};
use crate::apply::{Applier, Mode, Notice, Peers};
use crate::cluster::{Retry, Signal};
use crate::object::{Key, Kind, Live, manager_of};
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
        let (mesh, unreadable) = mesh::decode(live);
        let mode = if mesh.spec.suspend { Mode::Observe } else { Mode::Write };
        self.applier.begin_pass(mode, Peers(all));
        let before = mesh.status.clone().unwrap_or_default();
        let last_ready = &mut self.memory.record.last_ready;
        *last_ready = last_ready.or(before.last_ready_revision);

        let mut pass = Pass::new(&self.context, &self.key, &mesh, &self.applier, &mut self.memory);
        let status = match unreadable {
            Some(halt) => {
                Some(status::halted(&mesh, Some(ConditionType::Profile), &halt, Timestamp::now()))
            }
            None if live.deleting => deletion::finalize(&mut pass, live).await,
            None => Some(process(&mut pass, live).await),
        };
        let mut notices = pass.notices;
        let Some(status) = status else {
            self.applier.take_journal();
            return Report::default();
        };
        let tokens = self.renew_tokens(&mesh).await;

        let journal = self.applier.take_journal();
        let wrote = !journal.changes.is_empty();
        if wrote {
            let revision = status.revision.map(|number| format!("revision {number}: "));
            let message = revision.unwrap_or_default() + &some_of(journal.changes, "; ");
            notices.push(Notice::normal("Applied", message));
        }
        for notice in &notices {
            self.applier.announce(&self.context.runtime, Kind::PLATFORM_MESH, live, notice).await;
        }
        let published =
            self.publisher.publish(&self.context, &self.applier, live, &before, &status);
        let unpublished =
            published.await.inspect_err(|failure| tracing::warn!("{failure}")).is_err();
        self.applier.reader.end_pass();

        let has = |reason: Reason| status.conditions.iter().any(|c| c.reason == reason.as_str());
        let failed = unpublished || has(Reason::Error) || has(Reason::InvalidInput);
        match unpublished || has(Reason::Error) {
            true => self.schedule_retry(&status),
            false => self.retry = Retry::quick(),
        }
        Report { status, contested: journal.contested, tokens, wrote, failed }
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

async fn process(pass: &mut Pass<'_>, live: &Live) -> PlatformMeshStatus {
    if let Err(failure) = deletion::ensure_finalizer(pass, live).await {
        return status::halted(pass.mesh, None, &failure.into(), Timestamp::now());
    }
    let switches = pass.context.settings.enabled;
    if !switches.deployment {
        profile::publish_placement(pass).await;
    }
    super::run(pass).await;
    let mut are_releases_up = true;
    if !switches.wait {
        // Ready does not wait for the releases, but their states are still shown, and a revision
        // that has not come up is none to go back to.
        are_releases_up = health::check_releases(pass).await.halts.is_empty();
    }

    // The revision in force is up, whatever is wrong with the input after it.
    let mut delivery = pass.outcomes.iter().filter(|(type_, _)| *type_ > ConditionType::Plan);
    if let Some(revision) = &pass.revision
        && are_releases_up
        && delivery.all(|(_, outcome)| outcome.is_ok())
    {
        pass.memory.record.last_ready = Some(revision.number);
    }
    status::after(pass, Timestamp::now())
}
