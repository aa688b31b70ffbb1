//! Reading the objects that releases have installed, on whichever cluster they are.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::access::TargetAccess;
use crate::base::Digest;
use crate::model::guard::ObjectNames;
use crate::model::inventory::{Installer, InventoryEntry, ReleaseInventory};
use crate::object::{Key, Kind, Summary};
use crate::runtime::cluster::{Cluster, Failure, Fault, Scope, Selector, Wanted};

/// Lasts for one pass, in which many releases ask the same.
pub(crate) struct Inspector<'a> {
    pub(super) access: TargetAccess<'a>,
    /// By cluster, API version and name. The cluster itself remembers only the kinds that it serves.
    undiscovered: Mutex<HashMap<(Digest, String, String), Failure>>,
    /// By cluster and namespace: whatever owns a claim there, directly or not.
    pub(super) claim_owners: Mutex<HashMap<(Digest, String), Arc<ObjectNames>>>,
    /// By cluster: the kinds that are guarded by default, and served.
    pub(super) default_kinds: Mutex<HashMap<Digest, Result<KindList, Failure>>>,
}

type KindList = Arc<[Kind]>;

/// One release's objects, on their cluster.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub inspector: &'a Inspector<'a>,
    pub cluster: &'a Arc<Cluster>,
    pub inventory: &'a ReleaseInventory,
}

impl<'a> Inspector<'a> {
    pub fn new(access: TargetAccess<'a>) -> Self {
        let (undiscovered, claim_owners, default_kinds) = Default::default();
        Self { access, undiscovered, claim_owners, default_kinds }
    }

    /// Fails if only Flux or Argo CD can reach the release's cluster.
    pub(super) fn site<'s>(&'s self, inventory: &'s ReleaseInventory) -> Result<Site<'s>, Failure> {
        let target = self.access.target;
        let of_argo =
            target.argo_destination.as_ref().filter(|_| inventory.installer == Installer::Argo);
        let cluster = target.cluster_of(&inventory.installation).or(of_argo);
        let cluster = cluster.ok_or_else(|| {
            Failure::new(
                Fault::OutOfReach,
                "the operator has no kubeconfig of the cluster with the workloads",
            )
        })?;
        Ok(Site { inspector: self, cluster, inventory })
    }
}

impl Site<'_> {
    /// Whether the cluster may be another than the Application's destination.
    pub fn is_presumed(self) -> bool {
        self.inventory.installer == Installer::Argo && self.inventory.installation.is_remote
    }

    pub async fn kind_of(self, entry: &InventoryEntry) -> Result<Kind, Failure> {
        self.discover(entry.api_version(), &entry.kind.kind).await
    }

    pub async fn discover(self, api_version: String, name: &str) -> Result<Kind, Failure> {
        if let Some(kind) = Kind::built_in(&api_version, name) {
            return Ok(kind);
        }
        let id = (self.cluster.id(), api_version, name.to_owned());
        if let Some(failure) = self.inspector.undiscovered.lock().get(&id) {
            return Err(failure.clone());
        }
        let found = Box::pin(self.cluster.discover(&id.1, name)).await;
        found.inspect_err(|failure| {
            drop(self.inspector.undiscovered.lock().insert(id, failure.clone()))
        })
    }

    /// One object. Under Flux, one watch of the installer's label serves all namespaces. An object that lacks the
    /// label, and any object under Argo CD, is read through a watch of its namespace.
    pub async fn object<T: Summary>(
        self,
        kind: Kind,
        key: &Key,
    ) -> Result<Option<Arc<T>>, Failure> {
        // Flux lists a cluster-scoped object under the namespace that the chart gives it.
        let key = &if kind.is_namespaced() || key.namespace().is_empty() {
            key.clone()
        } else {
            Key::new("", key.name())
        };
        if let Some(labels) = self.inventory.installer.selector()
            && let Some(found) =
                self.read(kind, None, Selector::Labels(labels), Wanted::Object(key)).await?.pop()
        {
            return Ok(Some(found));
        }
        Ok(self
            .read(kind, Some(key.namespace()), Selector::Everything, Wanted::Object(key))
            .await?
            .pop())
    }

    /// The objects that name the release as their installer, whether the release lists them or not.
    pub async fn held<T: Summary>(self, kind: Kind) -> Result<Vec<Arc<T>>, Failure> {
        let Some(labels) = self.inventory.installer.selector() else { return Ok(Vec::new()) };
        self.read(kind, None, Selector::Labels(labels), Wanted::Group(&self.inventory.holder)).await
    }

    pub async fn read<T: Summary>(
        self,
        kind: Kind,
        namespace: Option<&str>,
        selector: Selector,
        wanted: Wanted<'_>,
    ) -> Result<Vec<Arc<T>>, Failure> {
        let (reader, scope) = (
            &self.inspector.access.applier.reader,
            Scope::summaries::<T>(kind, namespace, selector),
        );
        let found = reader.summaries(self.cluster, &scope, wanted, &self.inventory.release).await;
        found.map_err(|failure| match failure.fault {
            Fault::Status(403) => Failure::new(
                failure.fault,
                format!("the operator lacks the rule {}", rule_for(kind, "list, watch")),
            ),
            _ => failure,
        })
    }
}

/// An entry of a role's `rules`.
pub(super) fn rule_for(kind: Kind, verbs: &str) -> String {
    format!("{{apiGroups: [{:?}], resources: [{}], verbs: [{verbs}]}}", kind.group(), kind.plural())
}

/// Whether time does not mend the failure of a read.
pub(super) fn is_lasting(failure: &Failure) -> bool {
    failure.fault == Fault::NotInstalled || !failure.is_transient()
}
