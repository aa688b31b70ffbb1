//! One pass over one ManagedProvider.

use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::chain::{self, CONTROLLER, ManagedMemory};
use crate::controllers::Context;
use crate::controllers::providers::pass::ProviderPasses;
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::dispatcher::{self, Reconcile};
use crate::runtime::worker::PassResult;
use crate::runtime::{Sample, Workers};

/// Keeps a reconciler for each ManagedProvider, until the shutdown. Their CRD need not be installed.
pub(crate) async fn run(context: Arc<Context>, workers: Workers) {
    let handles = |live: &Live| context.handles(live);
    let make = |key, signal| {
        let target = ObjectRef { kind: Kind::MANAGED_PROVIDER, key };
        let passes = ProviderPasses::new(context.clone(), target, Duration::ZERO, signal);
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

    async fn pass(&mut self, live: &Live, all: Arc<[Arc<Live>]>) -> (PassResult, Vec<Sample>) {
        let Some(live) = all.iter().find(|it| it.uid == live.uid) else {
            return self.passes.leave(false);
        };
        let span = tracing::info_span!("reconcile", managedprovider = %live.key);
        Box::pin(self.reconcile(live)).instrument(span).await
    }
}

impl ManagedProviderReconciler {
    async fn reconcile(&mut self, live: &Arc<Live>) -> (PassResult, Vec<Sample>) {
        let (kcp_pass, home) = (self.passes.begin(), self.passes.context.runtime.clone());
        let ending = chain::run(&self.passes.env(&home, live, &kcp_pass), &mut self.memory).await;
        match ending {
            Some(ending) => self.passes.finish(&home, live, ending).await,
            None => self.passes.leave(false),
        }
    }
}
