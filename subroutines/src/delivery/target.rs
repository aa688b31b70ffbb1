//! The cluster that gets the workloads, and how Flux or Argo CD reaches it.

use std::sync::Arc;

use super::installed::InstalledVersions;
use super::served_kinds::ServedKinds;
use crate::model::release::Installation;
use crate::object::Kind;
use crate::runtime::cluster::Cluster;

pub(crate) struct Target {
    /// The cluster with Flux or Argo CD, which has the sources and the releases.
    pub controllers: Arc<Cluster>,
    /// Another cluster that Flux installs on, with the name of the kubeconfig Secret that Flux uses.
    pub remote: Option<(String, Arc<Cluster>)>,
    /// Another cluster that Argo CD may install on. Only an object itself shows that Argo CD has made it there.
    pub argo_destination: Option<Arc<Cluster>>,
    /// Whether Modules are switched on. RBAC leaves them out otherwise.
    pub has_modules: bool,
    pub(super) installed: InstalledVersions,
    pub(super) served: ServedKinds,
}

impl Target {
    /// A target whose workloads run beside Flux or Argo CD.
    pub fn new(controllers: Arc<Cluster>) -> Self {
        Self {
            controllers,
            remote: None,
            argo_destination: None,
            served: ServedKinds::default(),
            has_modules: false,
            installed: InstalledVersions::default(),
        }
    }

    /// Whether the operator may read objects of this kind.
    pub fn has_kind(&self, kind: Kind) -> bool {
        kind != Kind::MODULE || self.has_modules
    }

    /// The cluster with an installation's workloads and Helm's records. `None` if only Flux or Argo CD
    /// can reach that cluster.
    pub(super) fn cluster_of(&self, installation: &Installation) -> Option<&Arc<Cluster>> {
        if !installation.is_remote {
            return Some(&self.controllers);
        }
        let (secret, cluster) = self.remote.as_ref()?;
        (installation.kubeconfig.split('/').nth(1) == Some(secret)).then_some(cluster)
    }
}
