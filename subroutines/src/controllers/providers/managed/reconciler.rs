//! One pass over one ManagedProvider.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::chain::{self, CONTROLLER, ManagedMemory};
use crate::controllers::Context;
use crate::controllers::providers::pass::ProviderPasses;
use crate::object::{Kind, Live};
use crate::runtime::dispatcher::{self, Reconcile};
use crate::runtime::{PassResult, Sample, Workers};

/// Keeps a reconciler for each ManagedProvider, until the shutdown. The CRD need not be installed.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    let handles = |live: &Live| context.handles(live);
    let make = |key, signal| {
        let passes = ProviderPasses::new::<ManagedProviderReconciler>(
            context.clone(),
            key,
            Duration::ZERO,
            signal,
        );
        ManagedProviderReconciler { passes, memory: ManagedMemory::default() }
    };
    dispatcher::run(context.runtime.clone(), workers, handles, make).await;
}

struct ManagedProviderReconciler {
    passes: ProviderPasses,
    memory: ManagedMemory,
}

impl Reconcile for ManagedProviderReconciler {
    const KIND: Kind = Kind::MANAGED_PROVIDER;
    const CONTROLLER: &'static str = CONTROLLER;

    async fn pass(&mut self, live: &Arc<Live>, _: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let pass = async {
            let (kcp_pass, home) = (self.passes.begin(), self.passes.context.runtime.clone());
            let report =
                chain::run(&self.passes.env(&home, live, &kcp_pass), &mut self.memory).await;
            self.passes.finish(&home, live, report).await
        };
        Box::pin(pass)
            .instrument(tracing::info_span!("reconcile", managedprovider = %live.key))
            .await
    }
}
