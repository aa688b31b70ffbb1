//! What comes before and after the chain of a Provider or a ManagedProvider.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use platform_mesh_api::ManagedProviderStatus;

use super::env::ProviderEnv;
use super::status::{self, ProviderReport};
use crate::controllers::Context;
use crate::kcp::{KcpMemory, KcpPass, TOKEN_EXPIRY};
use crate::model::managers::belongs_to_provider;
use crate::model::provider::{self, ProviderOwner, ProviderRecord};
use crate::object::{Key, Live, ObjectRef, Peers};
use crate::runtime::cluster::{Cluster, Signal};
use crate::runtime::dispatcher::Reconcile;
use crate::runtime::{
    Blocked, Category, Conclusion, Frame, GaugeFamily, Mode, PassResult, Sample, StatusUpdate,
    Subject, WritePolicy, ready, ready_labels,
};

pub(super) const WRITE_POLICY: WritePolicy = WritePolicy {
    rules: provider::rules,
    is_own_manager: provider::is_own_manager,
    has_written: belongs_to_provider,
};

const PROVIDER: GaugeFamily = (
    "provider",
    "1 for the phase of each Provider and ManagedProvider, with the status and reason of its Ready.",
);

/// What one Provider or ManagedProvider keeps from pass to pass.
pub(super) struct ProviderPasses {
    pub context: Arc<Context>,
    pub frame: Frame<ManagedProviderStatus>,
    /// A Provider has its workspace in place of the namespace.
    pub target: ObjectRef,
    /// How long the object stays Ready in passes that only wait or fail to read.
    grace: Duration,
    troubled_since: Option<Instant>,
    kcp: KcpMemory,
    samples: Vec<Sample>,
}

impl ProviderPasses {
    pub fn new<R: Reconcile>(
        context: Arc<Context>,
        key: Key,
        grace: Duration,
        signal: Arc<Signal>,
    ) -> Self {
        Self {
            frame: Frame::new(R::CONTROLLER, context.applier(R::KIND, &key, &WRITE_POLICY, signal)),
            context,
            target: ObjectRef { kind: R::KIND, key },
            grace,
            troubled_since: None,
            kcp: KcpMemory::default(),
            samples: Vec::new(),
        }
    }

    pub fn begin(&mut self) -> KcpPass {
        self.frame.applier.begin_pass(Mode::Write, Peers::default());
        KcpPass::without_budget()
    }

    pub fn env<'a>(
        &'a self,
        home: &'a Arc<Cluster>,
        live: &'a Arc<Live>,
        pass: &'a KcpPass,
    ) -> ProviderEnv<'a> {
        let (Self { context, target, .. }, applier) = (self, &self.frame.applier);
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
    pub fn leave(&mut self, conclusion: &Conclusion) -> (PassResult, Vec<Sample>) {
        (self.frame.end(conclusion), self.samples.clone())
    }

    /// Writes the status. There is no `report` once nothing of the operator's blocks a deletion.
    pub async fn finish(
        &mut self,
        home: &Arc<Cluster>,
        live: &Live,
        report: Option<ProviderReport>,
    ) -> (PassResult, Vec<Sample>) {
        let Some(report) = report else { return self.leave(&Conclusion::default()) };
        let before = status::stored(live);
        if self.is_within_grace(live, &before, &report.conclusion) {
            self.samples = self.samples_of(&before, None);
            return self.leave(&report.conclusion);
        }
        let subject = Subject { cluster: home, kind: self.target.kind, live };
        // The export for Providers has no claim on events.
        if self.target.kind.is_namespaced() {
            self.frame.announce_writes(subject, "").await;
        }
        let status = report.status(live, &before, Timestamp::now());
        self.samples = self.samples_of(&status, report.token_expiry);
        let result = self
            .frame
            .finish(subject, &report.conclusion, StatusUpdate::new(&before, &status))
            .await;
        (result, self.samples.clone())
    }

    fn is_within_grace(
        &mut self,
        live: &Live,
        before: &ManagedProviderStatus,
        conclusion: &Conclusion,
    ) -> bool {
        let may_pass =
            |cause: &Blocked| cause.category.is_waiting() || cause.category == Category::Error;
        let was_ready = ready(&before.conditions).is_some_and(|ready| ready.status == "True")
            && before.observed_generation == Some(live.generation);
        if !(was_ready
            && conclusion.cause.as_ref().is_some_and(may_pass)
            && self.frame.applier.changes().is_empty())
        {
            self.troubled_since = None;
            return false;
        }
        let ends = *self.troubled_since.get_or_insert_with(Instant::now) + self.grace;
        let is_within = Instant::now() < ends;
        if is_within {
            self.frame.applier.reader.signal().wake_at(ends);
        }
        is_within
    }

    fn samples_of(
        &self,
        status: &ManagedProviderStatus,
        token_expiry: Option<Timestamp>,
    ) -> Vec<Sample> {
        let provider = self.target.key.to_string();
        let identity = [("kind", self.target.kind.name()), ("provider", &provider)];
        let phase = [("phase", status.phase.as_deref().unwrap_or_default())];
        let own =
            Sample::new(PROVIDER, &[&identity, &phase, &ready_labels(&status.conditions)], 1.0);
        let expiry = token_expiry.zip(status::secret_in(status)).map(|(expiry, secret)| {
            Sample::new(
                TOKEN_EXPIRY,
                &[&identity, &[("secret", &secret.to_string())]],
                expiry.as_second() as f64,
            )
        });
        [own].into_iter().chain(expiry).collect()
    }
}
