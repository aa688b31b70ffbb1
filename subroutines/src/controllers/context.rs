use std::sync::Arc;

use kube::Client;
use tokio::sync::watch;

use super::policy::CACHE_POLICY;
use super::release_indexes::ReleaseIndexes;
use crate::delivery::{Target, TargetAccess};
use crate::kcp::{KcpConnection, KcpMemory, KcpPass, Session};
use crate::object::{Key, Kind, Live, manager_of};
use crate::runtime::cluster::{Cluster, Fence, Signal};
use crate::runtime::{Applier, WritePolicy};
use crate::settings::Settings;

pub struct Context {
    /// The cluster with the PlatformMeshes, their profiles and the OCM Resources.
    pub(super) runtime: Arc<Cluster>,
    /// The cluster with Flux or Argo CD.
    pub(super) infra: Arc<Cluster>,
    /// The cluster that the operator runs on.
    pub(super) own: Arc<Cluster>,
    pub(super) settings: Settings,
    kcp: KcpConnection,
    /// Where PlatformMeshes and users' own Resources deliver to.
    pub(super) target: Target,
    /// Where ManagedProviders deliver to.
    pub(super) provider_target: Target,
    pub(super) fence: Fence,
    pub(super) release_indexes: ReleaseIndexes,
}

/// The clients of the operator's clusters. Each channel gets a new client when its kubeconfig is replaced.
/// Clusters that are the same share a channel.
pub struct ClusterClients {
    pub runtime: watch::Receiver<Client>,
    pub infra: watch::Receiver<Client>,
    /// The client of the cluster that the operator runs on, if that is not the infra cluster.
    pub own: Option<watch::Receiver<Client>>,
}

impl Context {
    /// No cluster is read until a controller runs.
    pub fn new(clients: ClusterClients, settings: Settings, fence: Fence) -> Self {
        let cluster =
            |name: &str, client| Arc::new(Cluster::new(name.into(), client, &CACHE_POLICY));
        let (runtime, infra) = if clients.runtime.same_channel(&clients.infra) {
            let only = cluster("the cluster", clients.runtime);
            (only.clone(), only)
        } else {
            let runtime = cluster("the runtime cluster", clients.runtime);
            (runtime, cluster("the infra cluster", clients.infra))
        };
        if !settings.watched_namespaces.is_empty() {
            runtime.limit_to(&settings.watched_namespaces);
            infra.limit_to(&settings.watched_namespaces);
        }
        let own = match clients.own {
            Some(own) if runtime.uses(&own) => runtime.clone(),
            Some(own) if !infra.uses(&own) => cluster("the operator's cluster", own),
            _ => infra.clone(),
        };
        Self::on([runtime, infra, own], settings, fence)
    }

    pub(super) fn on(
        [runtime, infra, own]: [Arc<Cluster>; 3],
        settings: Settings,
        fence: Fence,
    ) -> Self {
        let mut target = Target::new(infra.clone());
        target.argo_destination = (!Arc::ptr_eq(&runtime, &infra)).then(|| runtime.clone());
        target.has_modules = settings.modules.enabled;
        target.remote =
            settings.render.remote_runtime_secret().map(|(name, _)| (name.into(), runtime.clone()));
        Self {
            target,
            provider_target: Target::new(runtime.clone()),
            runtime,
            infra,
            own,
            settings,
            kcp: KcpConnection::default(),
            fence,
            release_indexes: ReleaseIndexes::default(),
        }
    }

    /// Whether an object's debug label gives it to this operator.
    pub(super) fn handles(&self, live: &Live) -> bool {
        self.settings.handles(live)
    }

    pub(super) fn applier(
        &self,
        kind: Kind,
        key: &Key,
        policy: &'static WritePolicy,
        signal: Arc<Signal>,
    ) -> Applier {
        Applier::new(manager_of(kind, key), policy, self.fence.clone(), signal)
    }

    /// Keeps the `applier` of a tenant's object from reaching anything outside its `namespace`.
    pub(super) fn confine(&self, applier: Applier, namespace: &str) -> Applier {
        applier.confined_to(self.settings.tenancy.tenant(namespace).map(|tenant| tenant.namespace))
    }

    /// The access to the platforms' target, for an object in `namespace`.
    pub(super) fn access<'a>(
        &'a self,
        applier: &'a Applier,
        namespace: &'a str,
    ) -> TargetAccess<'a> {
        let tenant = self.settings.tenancy.tenant(namespace);
        TargetAccess { applier, target: &self.target, ocm: &self.runtime, tenant }
    }

    /// The access to kcp for one pass over `owner`.
    pub(super) fn kcp<'a>(
        &'a self,
        applier: &'a Applier,
        owner: &'a Key,
        memory: &'a KcpMemory,
        pass: &'a KcpPass,
    ) -> Session<'a> {
        let (runtime, flags, connection) = (&self.runtime, &self.settings.kcp, &self.kcp);
        Session { runtime, flags, applier, owner, connection, memory, pass }
    }
}
