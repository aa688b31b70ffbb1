//! The objects that a release has installed, as the release's status lists them, and as the objects tell.

use std::fmt;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::object_owner::{
    ApplicationId, KUSTOMIZATION_NAME, helm_release_of, is_from_argo, kustomization_of,
};
use super::release::{self, Installation};
use crate::base::Digest;
use crate::object::{Key, Kind, Live, ObjectRef};

/// A kind at any version, written as `kubectl` takes it: `Kind.group`, or `Kind` for a core kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub(crate) struct GroupKind {
    pub kind: String,
    pub group: String,
}

/// The program that applies a release's objects, and that deletes the objects which the release drops.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Installer {
    Helm,
    Kustomize,
    Argo,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InventoryEntry {
    pub kind: GroupKind,
    pub version: String,
    pub key: Key,
    /// The chart has dropped the object, and Argo CD has not deleted it. Flux does not list such an object.
    pub is_dropped: bool,
    /// Argo CD's next sync creates or changes the object. Flux does not tell.
    pub is_changing: bool,
}

pub(crate) struct ReleaseInventory {
    pub release: ObjectRef,
    pub installer: Installer,
    /// The [`Provenance::holder`] of the release's objects.
    pub holder: Key,
    pub installation: Installation,
    /// Whether `holder` is the Helm release that Flux has last worked on, and not only the one that the spec asks for.
    pub has_history: bool,
    /// Tells one Helm release version, or one applied revision, from the next.
    pub applied: Digest,
    /// `None` before the first install, and for a HelmRelease that Flux 2.8 or later has never upgraded. Flux
    /// writes the list when a Helm action is over, so during the action the list lacks the new objects.
    pub entries: Option<Vec<InventoryEntry>>,
}

/// What an object says about who has made it.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Provenance {
    /// The Helm release, or else the Kustomization.
    pub holder: Option<Key>,
    application: Option<ApplicationId>,
    is_from_argo: bool,
    /// The object is a hook, or has an owner. An operator may copy Helm's labels and annotations to what it makes.
    pub is_incidental: bool,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ListingRelease {
    spec: ListingSpec,
    status: ListingStatus,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct ListingSpec {
    source: Value,
    destination: Value,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ListingStatus {
    inventory: Option<FluxInventory>,
    resources: Option<Vec<ArgoResource>>,
    history: Vec<HistoryEntry>,
    last_applied_revision: String,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct HistoryEntry {
    name: String,
    namespace: String,
    version: i64,
}

#[derive(Deserialize)]
struct FluxInventory {
    entries: Vec<FluxEntry>,
}

#[derive(Deserialize)]
struct FluxEntry {
    id: String,
    v: String,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ArgoResource {
    group: String,
    version: String,
    kind: String,
    namespace: String,
    name: String,
    status: String,
    hook: bool,
    requires_pruning: bool,
}

impl GroupKind {
    pub fn new(kind: &str, group: &str) -> Self {
        Self { kind: kind.into(), group: group.into() }
    }

    pub fn in_api_version(kind: &str, api_version: &str) -> Self {
        Self::new(kind, api_version.split_once('/').map_or("", |(group, _)| group))
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind.name() && self.group == kind.group()
    }

    /// Whether a CRD defines the kind. Kubernetes' own groups have no dot, or are among a few names.
    pub fn is_custom(&self) -> bool {
        const BUILT_IN: [&str; 14] = [
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
        ];
        self.group.contains('.')
            && self.group.strip_suffix(".k8s.io").is_none_or(|name| !BUILT_IN.contains(&name))
    }
}

impl From<Kind> for GroupKind {
    fn from(kind: Kind) -> Self {
        Self::new(kind.name(), kind.group())
    }
}

impl From<String> for GroupKind {
    fn from(text: String) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((&text, ""));
        Self::new(kind, group)
    }
}

impl From<GroupKind> for String {
    fn from(kind: GroupKind) -> Self {
        kind.to_string()
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.kind, self.group)
    }
}

impl Installer {
    /// `None` for a kind of release that installs no objects.
    pub fn of(release: Kind) -> Option<Self> {
        match release {
            Kind::HELM_RELEASE => Some(Self::Helm),
            Kind::KUSTOMIZATION => Some(Self::Kustomize),
            Kind::APPLICATION => Some(Self::Argo),
            _ => None,
        }
    }

    /// A label selector for all that the installer has applied. Argo CD sets no label.
    pub fn selector(self) -> Option<&'static str> {
        match self {
            Self::Helm => Some("app.kubernetes.io/managed-by=Helm"),
            Self::Kustomize => Some(KUSTOMIZATION_NAME),
            Self::Argo => None,
        }
    }
}

impl InventoryEntry {
    pub fn api_version(&self) -> String {
        match self.kind.group.as_str() {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Flux's id is `namespace_name_group_Kind`, with `__` for each colon in the name.
    fn of_flux(FluxEntry { id, v }: FluxEntry) -> Option<Self> {
        let (namespace, rest) = id.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        let key = Key::new(namespace, &name.replace("__", ":"));
        Some(Self {
            kind: GroupKind::new(kind, group),
            version: v,
            key,
            is_dropped: false,
            is_changing: false,
        })
    }

    fn of_argo(resource: ArgoResource) -> Option<Self> {
        let ArgoResource { group, version, kind, namespace, name, status, hook, requires_pruning } =
            resource;
        let key = Key::new(&namespace, &name);
        (!hook).then_some(Self {
            kind: GroupKind { kind, group },
            version,
            key,
            is_dropped: requires_pruning,
            is_changing: status != "Synced" && !requires_pruning,
        })
    }
}

impl fmt::Display for InventoryEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.kind, self.key)
    }
}

impl ReleaseInventory {
    /// `None` for a kind of release that installs no objects.
    pub fn of(kind: Kind, live: &Live) -> Option<Arc<Self>> {
        let installer = Installer::of(kind)?;
        Some(live.memo(|| {
            let installation =
                release::installation_of(kind, live.json(), &Value::Null).unwrap_or_default();
            let unlisted = Self::unlisted(kind.at(&live.key), installer, installation);
            let ListingRelease { spec, status } = live.decode().unwrap_or_default();
            let latest = status.history.first().filter(|_| installer == Installer::Helm);
            let applied = match installer {
                Installer::Helm => latest.map_or(0, |latest| latest.version).to_string(),
                Installer::Kustomize => {
                    format!("{} {}", live.generation, status.last_applied_revision)
                }
                Installer::Argo => format!("{} {}", spec.source, spec.destination),
            };
            let of_flux = status
                .inventory
                .map(|all| all.entries.into_iter().filter_map(InventoryEntry::of_flux).collect());
            let of_argo = status
                .resources
                .map(|all| all.into_iter().filter_map(InventoryEntry::of_argo).collect());
            Self {
                holder: latest.map_or(unlisted.holder.clone(), |latest| {
                    Key::new(&latest.namespace, &latest.name)
                }),
                has_history: latest.is_some(),
                applied: Digest::of_parts([&live.uid, &applied]),
                entries: of_flux.or(of_argo),
                ..unlisted
            }
        }))
    }

    /// For a release that does not exist, or has no status. The release's objects may exist all the same.
    pub fn unlisted(release: ObjectRef, installer: Installer, installation: Installation) -> Self {
        let holder = match installer {
            Installer::Helm => Key::new(&installation.namespace, &installation.name),
            Installer::Kustomize | Installer::Argo => release.key.clone(),
        };
        Self {
            release,
            installer,
            holder,
            installation,
            has_history: false,
            applied: Digest::of(""),
            entries: None,
        }
    }

    pub fn entries(&self) -> &[InventoryEntry] {
        self.entries.as_deref().unwrap_or_default()
    }

    /// Whether the release is known to have objects in `namespace`, which is empty for cluster-scoped objects.
    pub fn reaches(&self, namespace: &str) -> bool {
        namespace.is_empty()
            || self.installation.namespace == namespace
            || self.entries().iter().any(|entry| entry.key.namespace() == namespace)
    }

    /// Whether the object says that this release has installed it.
    pub fn has_installed(&self, provenance: &Provenance) -> bool {
        if self.installer != Installer::Argo {
            return provenance.holder.as_ref() == Some(&self.holder);
        }
        provenance.application.as_ref().is_some_and(|id| id.is(&self.holder))
    }

    /// Whether the object of this Application's `entry` is the Application's, as far as the object tells. Argo CD
    /// may be set to track objects by a label, and tracks no CRD.
    pub fn has_synced(&self, entry: &InventoryEntry, provenance: &Provenance) -> bool {
        match provenance.application {
            Some(_) => self.has_installed(provenance),
            None => provenance.is_from_argo || !entry.is_changing,
        }
    }

    /// Whether this Application's sync takes nothing from anyone but another Application, if it changes `object`.
    pub fn may_be_synced_over(&self, object: &Live) -> bool {
        let Installation { namespace, name, .. } = &self.installation;
        is_from_argo(object) || helm_release_of(object) == Some(Key::new(namespace, name))
    }
}

impl Provenance {
    pub fn of(live: &Live) -> Self {
        #[derive(Deserialize)]
        struct Owned {
            metadata: OwnedMetadata,
        }
        #[derive(Deserialize)]
        struct OwnedMetadata {
            #[serde(default, rename = "ownerReferences")]
            owners: Vec<IgnoredAny>,
        }
        Self {
            holder: helm_release_of(live).or_else(|| kustomization_of(live)),
            application: ApplicationId::of(live),
            is_from_argo: is_from_argo(live),
            is_incidental: live.annotation("helm.sh/hook").is_some()
                || live.decode().is_ok_and(|Owned { metadata }| !metadata.owners.is_empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listed(kind: Kind, status: Value) -> Arc<ReleaseInventory> {
        let release = json!({"metadata": {"namespace": "home", "name": "db"}, "spec": {"targetNamespace": "data"}, "status": status});
        ReleaseInventory::of(kind, &Live::from_value(&release).unwrap()).unwrap()
    }

    #[test]
    fn the_ids_of_flux_are_read_with_their_underscores() {
        let ids = [
            "data_db__PersistentVolumeClaim",
            "_system__db_x_rbac.authorization.k8s.io_ClusterRole",
            "nonsense",
        ];
        let inventory = listed(
            Kind::HELM_RELEASE,
            json!({"inventory": {"entries": ids.map(|id| json!({"id": id, "v": "v1"}))}}),
        );
        let shown = Vec::from_iter(
            inventory.entries().iter().map(|entry| format!("{entry} {}", entry.api_version())),
        );
        assert_eq!(
            shown,
            [
                "PersistentVolumeClaim data/db v1",
                "ClusterRole system:db_x rbac.authorization.k8s.io/v1"
            ]
        );
        assert_eq!(inventory.holder, Key::new("data", "data-db"));
    }

    #[test]
    fn an_application_lists_what_it_has_dropped_and_no_hooks() {
        let resources = json!([
            {"version": "v1", "kind": "Namespace", "name": "data", "requiresPruning": true},
            {"group": "batch", "version": "v1", "kind": "Job", "namespace": "data", "name": "migrate", "hook": true},
        ]);
        let inventory = listed(Kind::APPLICATION, json!({"resources": resources}));
        assert_eq!(
            Vec::from_iter(
                inventory.entries().iter().map(|entry| (entry.to_string(), entry.is_dropped))
            ),
            [("Namespace data".into(), true)]
        );
    }
}
