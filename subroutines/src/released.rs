//! The public paths and methods of version 0.1. They stay, so that code written against it
//! compiles. Nothing in this workspace may use them.

use std::time::Duration;

use kube::Client;
use tokio::sync::watch;

use crate::controllers::CACHE_POLICY;
use crate::model::health::State;

use crate::model::release::application;
use crate::model::{flux, kinds};
use crate::object::{Kind, Live, Observed, Readiness};
use crate::runtime::cluster::{Cluster, Signal};

#[doc(hidden)]
pub use crate::base::{path, yaml};
#[doc(hidden)]
pub use crate::model::{ocm, profile, render};
#[doc(hidden)]
pub use crate::runtime::{WRITE_CONCURRENCY, cluster};

#[doc(hidden)]
pub mod revision {
    pub use crate::model::content::{
        Cause, Component, Content, Counts, PlatformSettings, Revision,
    };
    pub use crate::model::revision::*;
}

#[doc(hidden)]
pub mod steering {
    pub use crate::controllers::resource::ResourceReconciler as Steering;
}

#[doc(hidden)]
pub mod chain {
    use super::Duration;
    pub use crate::controllers::Context;
    pub use crate::controllers::platform_mesh::{Reconciler, Report};
    use crate::controllers::{platform_mesh, resource};
    use crate::runtime::metrics;
    use crate::settings::Switches;

    #[derive(Clone, Copy)]
    pub enum Controller {
        PlatformMesh,
        Resource,
    }

    pub fn register_metrics(switches: Switches) {
        metrics::register_controller(platform_mesh::CONTROLLER);
        metrics::register_controller(resource::CONTROLLER);
        platform_mesh::register_metrics(switches);
    }

    pub fn count_reconcile(controller: Controller, failed: bool, took: Duration) {
        let label = match controller {
            Controller::PlatformMesh => platform_mesh::CONTROLLER,
            Controller::Resource => resource::CONTROLLER,
        };
        metrics::count_reconcile(label, failed, took);
    }
}

#[doc(hidden)]
impl Cluster {
    pub fn new(name: impl Into<String>, client: watch::Receiver<Client>) -> Self {
        Self::with_policy(name.into(), client, &CACHE_POLICY)
    }
}

#[doc(hidden)]
impl Signal {
    pub fn edited(&self) {
        self.trigger_now();
    }

    pub fn noticed(&self) {
        self.trigger_debounced();
    }
}

#[doc(hidden)]
impl Kind {
    pub const DELIVERED: [Self; 7] = [
        Self::HELM_RELEASE,
        Self::KUSTOMIZATION,
        Self::APPLICATION,
        Self::HELM_REPOSITORY,
        Self::GIT_REPOSITORY,
        Self::OCI_REPOSITORY,
        Self::APP_PROJECT,
    ];
}

#[doc(hidden)]
impl Live {
    /// A status that cannot be read is empty here, since the signature has no room for an error.
    pub fn observed(&self) -> Observed {
        self.status(&self.key).unwrap_or_default()
    }

    pub fn readiness(&self, kind: Kind) -> &Readiness {
        self.readiness.get_or_init(|| {
            let health = match kind {
                Kind::APPLICATION => application::observe(self).health.clone(),
                _ => flux::health::by_ready_condition(kind, kinds::rules(kind), self),
            };
            match health.state {
                State::Ready => Readiness::Ready,
                State::Suspended { .. } => Readiness::Suspended,
                State::Progressing | State::AwaitingApproval => {
                    Readiness::Progressing(health.reason)
                }
                State::Failed | State::Stalled => Readiness::Failed(health.reason),
            }
        })
    }
}
