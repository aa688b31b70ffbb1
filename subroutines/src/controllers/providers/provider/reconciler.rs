//! One pass over one Provider.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::chain::{self, CONTROLLER};
use crate::controllers::Context;
use crate::controllers::providers::pass::ProviderPasses;
use crate::kcp::VirtualWorkspace;
use crate::object::{Key, Kind, Live, ObjectRef};
use crate::runtime::cluster::{Cluster, Signal};
use crate::runtime::dispatcher::Reconcile;
use crate::runtime::{Blocked, Conclusion, PassResult, Sample};

/// After a restart of kcp its workspaces come back one by one, which must not change every status twice.
const GRACE: Duration = Duration::from_secs(30);

pub(super) struct ProviderReconciler {
    passes: ProviderPasses,
    endpoint: VirtualWorkspace,
}

impl Reconcile for ProviderReconciler {
    const KIND: Kind = Kind::PROVIDER;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Arc<Live>, _: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let span = tracing::info_span!("reconcile", provider = %live.key);
        Box::pin(self.reconcile()).instrument(span).await
    }
}

impl ProviderReconciler {
    pub fn new(
        context: Arc<Context>,
        endpoint: VirtualWorkspace,
        key: Key,
        signal: Arc<Signal>,
    ) -> Self {
        Self { passes: ProviderPasses::new::<Self>(context, key, GRACE, signal), endpoint }
    }

    async fn reconcile(&mut self) -> (PassResult, Vec<Sample>) {
        let kcp_pass = self.passes.begin();
        let (home, live) = match self.read().await {
            Ok((home, Some(live))) => (home, live),
            Ok((_, None)) => return self.passes.leave(&Conclusion::default()),
            Err(blocked) => {
                tracing::info!(cause = blocked.message, "cannot read the Provider");
                return self.passes.leave(&Blocked::error(blocked.message).into());
            }
        };
        let report =
            chain::run(&self.passes.env(&home, &live, &kcp_pass), &self.passes.target.key).await;
        self.passes.finish(&home, &live, report).await
    }

    /// Reads the Provider from its workspace, whose cache, unlike the dispatcher's, has our writes at once.
    async fn read(&self) -> Result<(Arc<Cluster>, Option<Arc<Live>>), Blocked> {
        let key = &self.passes.target.key;
        let home = self.endpoint.consumer(key.namespace())?;
        let live = self
            .passes
            .frame
            .applier
            .reader
            .get(&home, &ObjectRef::new(Self::KIND, "", key.name()))
            .await?;
        Ok((home, live))
    }
}
