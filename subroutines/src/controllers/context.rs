use std::sync::Arc;

use kube::Client;
use tokio::sync::watch;

use super::installed::InstalledVersions;
use super::policy::CACHE_POLICY;
use super::release_indexes::ReleaseIndexes;
use crate::kcp::{KcpConnection, KcpMemory, KcpPass, Session};
use crate::object::{Key, Kind, Live, ObjectRef, Undecodable};
use crate::runtime::apply::Applier;
use crate::runtime::cluster::{Cluster, Fence, Signal};
use crate::settings::{ModuleSettings, ProviderSettings, Settings, Tenancy, USER_CLAIM};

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
    /// Whether an admission policy checks the name that an approval carries.
    pub(super) are_approvers_verified: bool,
    /// The template variable `userClaim`.
    pub(super) user_claim: String,
    pub(super) providers: ProviderSettings,
    pub(super) modules: ModuleSettings,
    pub(super) tenancy: Tenancy,
    kcp: KcpConnection,
    pub(super) installed: InstalledVersions,
    pub(super) fence: Fence,
    pub(super) release_indexes: ReleaseIndexes,
    /// The released name of `release_indexes.changed`.
    #[doc(hidden)]
    pub steering: Arc<Signal>,
}

impl Context {
    /// Each channel gets a new client when its kubeconfig is replaced. Pass the same channel twice
    /// if there is only one cluster.
    pub fn with_clients(
        runtime: watch::Receiver<Client>,
        infra: watch::Receiver<Client>,
        settings: Settings,
        fence: Fence,
    ) -> Self {
        let cluster =
            |name: &str, client| Arc::new(Cluster::with_policy(name.into(), client, &CACHE_POLICY));
        if runtime.same_channel(&infra) {
            let only = cluster("the cluster", runtime);
            return Self::new(only.clone(), only, settings, fence);
        }
        let runtime = cluster("the runtime cluster", runtime);
        Self::new(runtime, cluster("the infra cluster", infra), settings, fence)
    }

    /// Says which cluster the operator runs on, if that is not the infra cluster.
    pub fn running_on(self, own: watch::Receiver<Client>) -> Self {
        let known = [&self.runtime, &self.infra].into_iter().find(|it| it.uses(&own)).cloned();
        let third =
            || Cluster::with_policy("the operator's cluster".into(), own, &CACHE_POLICY).into();
        Self { own: known.unwrap_or_else(third), ..self }
    }

    /// Says whether an admission policy checks the name that an approval carries.
    pub fn with_verified_approvers(self, are_approvers_verified: bool) -> Self {
        Self { are_approvers_verified, ..self }
    }

    /// Sets the claim of an OIDC token that names its user, for the kcp manifests.
    pub fn with_user_claim(self, user_claim: String) -> Self {
        Self { user_claim, ..self }
    }

    /// Sets the flags of the Provider and ManagedProvider controllers.
    pub fn with_providers(self, providers: ProviderSettings) -> Self {
        Self { providers, ..self }
    }

    /// Sets the flags of the Module controller.
    pub fn with_modules(self, modules: ModuleSettings) -> Self {
        Self { modules, ..self }
    }

    /// Sets which namespaces are trusted.
    pub fn with_tenancy(self, tenancy: Tenancy) -> Self {
        Self { tenancy, ..self }
    }

    /// Has it look only at these namespaces, so that it needs no ClusterRole. None means all.
    pub fn watching(self, namespaces: &[String]) -> Self {
        if !namespaces.is_empty() {
            self.runtime.limit_to(namespaces);
            self.infra.limit_to(namespaces);
        }
        self
    }

    /// Pass the same cluster twice if there is only one.
    pub fn new(
        runtime: Arc<Cluster>,
        infra: Arc<Cluster>,
        settings: Settings,
        fence: Fence,
    ) -> Self {
        let release_indexes = ReleaseIndexes::default();
        let steering = release_indexes.changed.clone();
        Self {
            own: infra.clone(),
            runtime,
            infra,
            settings,
            are_approvers_verified: false,
            user_claim: USER_CLAIM.into(),
            providers: ProviderSettings::default(),
            modules: ModuleSettings::default(),
            tenancy: Tenancy::default(),
            kcp: KcpConnection::default(),
            installed: InstalledVersions::default(),
            fence,
            release_indexes,
            steering,
        }
    }

    /// Whether an object's debug label gives it to this operator.
    pub fn handles(&self, live: &Live) -> bool {
        self.settings.handles(live)
    }

    /// An applier for an object in `namespace`. A tenant's can reach nothing outside it.
    pub(super) fn confine(&self, applier: Applier, namespace: &str) -> Applier {
        applier.confined_to(self.tenancy.tenant(namespace).map(|it| it.namespace))
    }

    /// Why this release may not be driven from `namespace`: that is a tenant's, and the release has
    /// other rights.
    pub(super) fn objection_to_release(
        &self,
        namespace: &str,
        target: &ObjectRef,
        live: &Live,
    ) -> Result<Option<String>, Undecodable> {
        let Some(tenant) = self.tenancy.tenant(namespace) else { return Ok(None) };
        let has_remote_runtime = self.settings.remote_runtime_secret.is_some();
        Ok(tenant.objection_to(target, live.decode_named(target)?, has_remote_runtime))
    }

    /// Modules are read only if they are switched on, since RBAC leaves them out otherwise.
    pub(super) fn reads(&self, kind: Kind) -> bool {
        kind != Kind::MODULE || self.modules.enabled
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
