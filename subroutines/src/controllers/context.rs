use std::sync::Arc;

use kube::Client;
use tokio::sync::watch;

use super::installed::InstalledVersions;
use super::policy::CACHE_POLICY;
use super::release_indexes::ReleaseIndexes;
use crate::kcp::{KcpConnection, KcpMemory, KcpPass, Session};
use crate::object::{Key, Kind, Live, ObjectRef, Undecodable};
use crate::runtime::apply::Applier;
use crate::runtime::cluster::{Cluster, Fence};
use crate::settings::Settings;

/// What all controllers share.
pub struct Context {
    /// The cluster with the PlatformMeshes, their profiles and the OCM Resources.
    pub runtime: Arc<Cluster>,
    /// The cluster with Flux or Argo CD.
    pub infra: Arc<Cluster>,
    /// The cluster that the operator runs on.
    pub(super) own: Arc<Cluster>,
    /// The flags.
    pub settings: Settings,
    kcp: KcpConnection,
    pub(super) installed: InstalledVersions,
    pub(super) fence: Fence,
    pub(super) release_indexes: ReleaseIndexes,
}

/// The clients of the operator's clusters. Each channel gets a new client when its kubeconfig is
/// replaced. Clusters that are the same share a channel.
pub struct ClusterClients {
    /// For the cluster with the PlatformMeshes.
    pub runtime: watch::Receiver<Client>,
    /// For the cluster with Flux or Argo CD.
    pub infra: watch::Receiver<Client>,
    /// For the cluster that the operator runs on, if that is not the infra cluster.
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
        Self {
            runtime,
            infra,
            own,
            settings,
            kcp: KcpConnection::default(),
            installed: InstalledVersions::default(),
            fence,
            release_indexes: ReleaseIndexes::default(),
        }
    }

    /// Whether an object's debug label gives it to this operator.
    pub fn handles(&self, live: &Live) -> bool {
        self.settings.handles(live)
    }

    /// An applier for an object in `namespace`. A tenant's can reach nothing outside it.
    pub(super) fn confine(&self, applier: Applier, namespace: &str) -> Applier {
        applier.confined_to(self.settings.tenancy.tenant(namespace).map(|it| it.namespace))
    }

    /// Why this release may not be driven from `namespace`: that is a tenant's, and the release has
    /// other rights.
    pub(super) fn objection_to_release(
        &self,
        namespace: &str,
        target: &ObjectRef,
        live: &Live,
    ) -> Result<Option<String>, Undecodable> {
        let Some(tenant) = self.settings.tenancy.tenant(namespace) else { return Ok(None) };
        let has_remote_runtime = self.settings.remote_runtime_secret.is_some();
        Ok(tenant.objection_to(target, live.decode_named(target)?, has_remote_runtime))
    }

    /// Modules are read only if they are switched on, since RBAC leaves them out otherwise.
    pub(super) fn reads(&self, kind: Kind) -> bool {
        kind != Kind::MODULE || self.settings.modules.enabled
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

    /// The cluster that a Resource, source or release is on.
    pub(super) fn home_of(&self, kind: Kind) -> &Arc<Cluster> {
        if kind == Kind::RESOURCE { &self.runtime } else { &self.infra }
    }
}
