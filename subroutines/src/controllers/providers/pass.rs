//! What comes before and after the chain of a Provider or a ManagedProvider.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use metrics::Label;
use platform_mesh_api::{ManagedProviderStatus, Reason};

use super::env::ProviderEnv;
use super::status::{self, ChainReport, Unfinished};
use crate::base::text::some_of;
use crate::controllers::Context;
use crate::kcp::{KcpMemory, KcpPass, TOKEN_EXPIRY};
use crate::model::managers::is_a_providers;
use crate::model::provider::{self, ProviderOwner, ProviderRecord};
use crate::object::{Live, ObjectRef, Peers, manager_of};
use crate::runtime::apply::{Applier, Event, Mode, WritePolicy};
use crate::runtime::cluster::{Cluster, Retry, Signal};
use crate::runtime::status::{StatusUpdate, StatusWriter};
use crate::runtime::worker::PassResult;
use crate::runtime::{GaugeFamily, Sample};

pub(super) const WRITE_POLICY: WritePolicy = WritePolicy {
    rules: provider::rules,
    is_own_manager: provider::is_own_manager,
    has_written: is_a_providers,
};

const PROVIDER: GaugeFamily = (
    "provider",
    "1 for the phase of each Provider and ManagedProvider, with the status and reason of its Ready.",
);

/// Lasts from pass to pass, for one object.
pub(super) struct ProviderPasses {
    pub context: Arc<Context>,
    pub applier: Applier,
    /// A Provider has its workspace in place of the namespace.
    pub target: ObjectRef,
    /// How long it stays Ready in a pass that only waits or fails to read.
    grace: Duration,
    troubled_since: Option<Instant>,
    kcp: KcpMemory,
    status_writer: StatusWriter<ManagedProviderStatus>,
    retry: Retry,
    samples: Vec<Sample>,
}

impl ProviderPasses {
    pub fn new(
        context: Arc<Context>,
        target: ObjectRef,
        grace: Duration,
        signal: Arc<Signal>,
    ) -> Self {
        let manager = manager_of(target.kind, &target.key);
        let applier = Applier::new(manager, &WRITE_POLICY, context.fence.clone(), signal);
        let (troubled_since, kcp, status_writer, retry, samples) = Default::default();
        Self { context, applier, target, grace, troubled_since, kcp, status_writer, retry, samples }
    }

    pub fn begin(&mut self) -> KcpPass {
        self.applier.begin_pass(Mode::Write, Peers::default());
        KcpPass::without_budget()
    }

    pub fn env<'a>(
        &'a self,
        home: &'a Arc<Cluster>,
        live: &'a Arc<Live>,
        pass: &'a KcpPass,
    ) -> ProviderEnv<'a> {
        let Self { context, applier, target, .. } = self;
        ProviderEnv {
            context,
            applier,
            kcp: context.kcp(applier, &target.key, &self.kcp, pass),
            home,
            kind: target.kind,
            live,
            owner: ProviderOwner::new(target, live, status::secret_in(&status::stored(live))),
            inventory: ProviderRecord::of(live).into(),
        }
    }

    /// Ends a pass that has no status to write. The gauges stay as they were.
    pub fn leave(&mut self, failed: bool) -> (PassResult, Vec<Sample>) {
        self.applier.take_journal();
        self.applier.reader.end_pass();
        self.retry.after_pass(failed, self.applier.reader.signal());
        (PassResult { failed, wrote: false }, self.samples.clone())
    }

    /// Writes the status.
    pub async fn finish(
        &mut self,
        home: &Cluster,
        live: &Live,
        ending: Result<ChainReport, Unfinished>,
    ) -> (PassResult, Vec<Sample>) {
        let (before, changes) = (status::stored(live), self.applier.take_journal().changes);
        let status = status::after(live, &before, &ending, Timestamp::now());
        let has = |reason: Reason| status.conditions.iter().any(|it| it.reason == reason.as_str());
        if self.is_within_grace(&before, &status, changes.is_empty()) {
            self.samples = self.samples_of(&before, None);
            return self.leave(has(Reason::Error));
        }
        // The export for Providers has no claim on events.
        if !changes.is_empty() && self.target.kind.is_namespaced() {
            let event = Event::normal("Applied", some_of(&changes, "; "));
            self.applier.record_event(home, self.target.kind, live, &event).await;
        }
        let interval = Duration::from_secs(1);
        let update = StatusUpdate {
            before: &before,
            status: &status,
            is_only_progress: false,
            interval,
            events: Vec::new(),
        };
        let written =
            self.status_writer.write(&self.applier, home, (self.target.kind, live), update).await;
        if let Err(failure) = &written {
            tracing::warn!("{failure}");
        }
        self.samples = self.samples_of(&status, ending.ok().and_then(|it| it.token_expiry));
        let (result, samples) = self.leave(written.is_err() || has(Reason::Error));
        (
            PassResult {
                failed: result.failed || has(Reason::InvalidInput),
                wrote: !changes.is_empty(),
            },
            samples,
        )
    }

    fn is_within_grace(
        &mut self,
        before: &ManagedProviderStatus,
        status: &ManagedProviderStatus,
        wrote_nothing: bool,
    ) -> bool {
        let may_pass =
            [Reason::Stopped, Reason::Error].map(Reason::as_str).contains(&ready(status).1);
        if !(may_pass
            && wrote_nothing
            && ready(before).0 == "True"
            && before.observed_generation == status.observed_generation)
        {
            self.troubled_since = None;
            return false;
        }
        let ends = *self.troubled_since.get_or_insert_with(Instant::now) + self.grace;
        let is_within = Instant::now() < ends;
        if is_within {
            self.applier.reader.signal().wake_at(ends);
        }
        is_within
    }

    fn samples_of(
        &self,
        status: &ManagedProviderStatus,
        token_expiry: Option<Timestamp>,
    ) -> Vec<Sample> {
        let sample = |family, own: &[(&'static str, &str)], value| {
            let provider = self.target.key.to_string();
            let labels = [("kind", self.target.kind.name()), ("provider", &provider)];
            let labels = labels.iter().chain(own).map(|(key, it)| Label::new(*key, it.to_string()));
            Sample { family, labels: labels.collect(), value }
        };
        let (phase, (ready, reason)) = (status.phase.as_deref().unwrap_or_default(), ready(status));
        let expiry = token_expiry.zip(status::secret_in(status)).map(|(expiry, secret)| {
            sample(TOKEN_EXPIRY, &[("secret", &secret.to_string())], expiry.as_second() as f64)
        });
        let own = sample(PROVIDER, &[("phase", phase), ("ready", ready), ("reason", reason)], 1.0);
        [own].into_iter().chain(expiry).collect()
    }
}

/// The status and the reason of `Ready`.
fn ready(status: &ManagedProviderStatus) -> (&str, &str) {
    let ready = status.conditions.iter().find(|it| it.type_ == "Ready");
    ready.map_or(("Unknown", ""), |it| (&it.status, &it.reason))
}
