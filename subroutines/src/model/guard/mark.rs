//! The annotations on a live object with which its installer spares the object.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::Path;
use crate::model::inventory::{Installer, Provenance};
use crate::object::{
    ControllerRequest, Key, Kind, Live, Ownership, Summary, annotate_operations, test_operation,
};

/// Says that the operator has asked for the object to be kept, and not the chart or a user.
pub(super) const MARKER: &str = "core.platform-mesh.io/guarded";
const HELM_POLICY: (&str, &str) = ("helm.sh/resource-policy", "keep");
const FLUX_POLICY: (&str, &str) = ("kustomize.toolkit.fluxcd.io/prune", "disabled");
const ARGO_POLICY: (&str, &str) = ("argocd.argoproj.io/sync-options", "Prune=false");
/// For a Namespace, whose deletion with its Application would take other releases' objects too.
const ARGO_NAMESPACE_POLICY: (&str, &str) = (ARGO_POLICY.0, "Prune=false,Delete=false");
/// Otherwise Argo CD would sync an Application with a kept object again and again.
const ARGO_COMPARISON: (&str, &str) = ("argocd.argoproj.io/compare-options", "IgnoreExtraneous");
/// The field managers with which a chart's or a Kustomization's own annotations are written.
const INSTALLER_MANAGERS: [&str; 3] = ["helm-controller", "helm", "kustomize-controller"];

/// What is kept of an object that may be guarded.
#[derive(Debug, PartialEq)]
pub(crate) struct DataObject {
    pub key: Key,
    pub uid: String,
    pub is_being_deleted: bool,
    pub provenance: Provenance,
    pub has_marker: bool,
    /// The object has been written by an installer or by the operator. Someone's copy has the same annotations.
    pub is_original: bool,
    is_spared_by_helm: bool,
    /// Helm's annotation is in the release's manifest. An uninstall goes by the manifest, and not by the live object.
    is_spared_in_manifest: bool,
    is_spared_by_flux: bool,
    /// The object's sync options, with commas between them.
    argo_options: Option<Box<str>>,
    has_other_comparison: bool,
}

/// An object that has owners. Kubernetes deletes the object with them.
#[derive(Debug, PartialEq)]
pub(crate) struct ClaimOwners {
    namespace: Key,
    pub owners: Vec<OwnerName>,
}

/// An object of a guarded kind, whoever has made it. All such objects are in the default group.
#[derive(Debug, PartialEq)]
pub(crate) struct AnyData {
    pub key: Key,
    pub uid: String,
    group: Key,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct OwnerName {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl Installer {
    pub(super) fn keep_annotation(self) -> (&'static str, &'static str) {
        match self {
            Self::Helm => HELM_POLICY,
            Self::Kustomize => FLUX_POLICY,
            Self::Argo => ARGO_POLICY,
        }
    }

    fn marks(self, kind: Kind) -> Vec<(&'static str, &'static str)> {
        match (self, kind) {
            (Self::Argo, Kind::NAMESPACE) => vec![ARGO_NAMESPACE_POLICY, ARGO_COMPARISON],
            (Self::Argo, _) => vec![ARGO_POLICY, ARGO_COMPARISON],
            _ => vec![self.keep_annotation()],
        }
    }
}

impl Summary for DataObject {
    const READS_ONLY_METADATA: bool = true;

    fn of(_: Kind, live: &Live) -> Option<Self> {
        let has = |(key, value): (&str, &str)| live.annotation(key) == Some(value);
        let object = live.decode::<Value>().unwrap_or_default();
        let annotations = Ownership::of(&object, |manager| INSTALLER_MANAGERS.contains(&manager))
            .child("metadata")
            .child("annotations");
        let is_applied = |key: &str| annotations.child(key).has_ours();
        let is_spared_in_manifest = has(HELM_POLICY) && is_applied(HELM_POLICY.0);
        Some(Self {
            key: live.key.clone(),
            uid: live.uid.clone(),
            is_being_deleted: live.deleting,
            provenance: Provenance::of(live),
            // A chart may come to keep an object that the operator has marked before.
            has_marker: live.annotation(MARKER).is_some()
                && (is_applied(MARKER) || !is_spared_in_manifest),
            is_original: live.has_manager_of_this_program()
                || INSTALLER_MANAGERS.iter().any(|manager| live.has_manager(manager)),
            is_spared_in_manifest,
            is_spared_by_helm: has(HELM_POLICY),
            is_spared_by_flux: has(FLUX_POLICY) || live.label(FLUX_POLICY.0) == Some(FLUX_POLICY.1),
            argo_options: live.annotation(ARGO_POLICY.0).map(Into::into),
            has_other_comparison: live.annotation(ARGO_COMPARISON.0).is_some()
                && !has(ARGO_COMPARISON),
        })
    }

    fn group(&self) -> Option<&Key> {
        self.provenance.holder.as_ref()
    }
}

impl DataObject {
    /// Whether the object stays when its release drops it.
    pub fn is_spared_by(&self, installer: Installer) -> bool {
        match installer {
            Installer::Helm => self.is_spared_by_helm,
            Installer::Kustomize => self.is_spared_by_flux,
            Installer::Argo => {
                self.has_argo_option("Prune=false") || self.has_argo_option("Prune=confirm")
            }
        }
    }

    /// Whether the chart or a user has asked for the object to stay. The operator never deletes such an object.
    pub fn is_kept_for_good(&self, installer: Installer) -> bool {
        !self.has_marker && (self.is_spared_by(installer) || self.is_spared_by_helm)
    }

    /// Whether an uninstall deletes the object, be it through the installer or through the operator. `is_dropped`
    /// says that the release is known to have dropped the object.
    pub fn goes_with_its_release(
        &self,
        kind: Kind,
        installer: Installer,
        is_dropped: bool,
    ) -> bool {
        match installer {
            Installer::Argo => {
                kind != Kind::CRD
                    && !self.is_spared_by_helm
                    && !self.has_argo_option("Delete=false")
            }
            Installer::Helm if !is_dropped => self.has_marker || !self.is_spared_in_manifest,
            Installer::Helm | Installer::Kustomize => {
                self.has_marker || !self.is_spared_by(installer)
            }
        }
    }

    /// Whether the installer's own uninstall deletes the object, if the release lists it.
    pub fn is_uninstalled_by(&self, installer: Installer, kind: Kind) -> bool {
        match installer {
            Installer::Argo => self.goes_with_its_release(kind, installer, false),
            Installer::Helm => !self.is_spared_in_manifest,
            Installer::Kustomize => !self.is_spared_by_flux,
        }
    }

    /// Argo CD would undo a change of the options that the chart itself sets.
    pub fn can_be_marked_for(&self, installer: Installer) -> bool {
        installer != Installer::Argo || (self.argo_options.is_none() && !self.has_other_comparison)
    }

    fn has_argo_option(&self, option: &str) -> bool {
        self.argo_options
            .iter()
            .flat_map(|options| options.split(','))
            .any(|own| own.trim() == option)
    }

    /// `live` is this object.
    pub fn marking(&self, (kind, live): (Kind, &Live), installer: Installer) -> ControllerRequest {
        let marker = (MARKER, "true");
        let annotations = installer
            .marks(kind)
            .into_iter()
            .chain((!self.is_kept_for_good(installer)).then_some(marker));
        let operations = annotations.enumerate().flat_map(|(index, (key, value))| {
            annotate_operations(index > 0 || live.has_annotations(), key, value)
        });
        ControllerRequest { field: "metadata.annotations".into(), operations: operations.collect() }
    }

    /// Takes the operator's marks off this `live` object.
    pub fn unmarking((kind, live): (Kind, &Live), installer: Installer) -> ControllerRequest {
        let ours = installer
            .marks(kind)
            .into_iter()
            .chain([(MARKER, "true")])
            .filter(|(key, value)| live.annotation(key) == Some(value));
        let removal = |(key, value): (&str, &str)| {
            let path = Path::of(["metadata", "annotations", key]).pointer();
            [test_operation(&path, value), json!({"op": "remove", "path": path})]
        };
        ControllerRequest {
            field: "metadata.annotations".into(),
            operations: ours.flat_map(removal).collect(),
        }
    }
}

impl Summary for AnyData {
    const READS_ONLY_METADATA: bool = true;

    fn of(_: Kind, live: &Live) -> Option<Self> {
        (!live.deleting).then(|| Self {
            key: live.key.clone(),
            uid: live.uid.clone(),
            group: Key::default(),
        })
    }

    fn group(&self) -> Option<&Key> {
        Some(&self.group)
    }
}

impl ClaimOwners {
    /// The group of all owned objects in a namespace.
    pub fn group_in(namespace: &str) -> Key {
        Key::new(namespace, "")
    }
}

impl Summary for ClaimOwners {
    const READS_ONLY_METADATA: bool = true;

    fn of(_: Kind, live: &Live) -> Option<Self> {
        #[derive(Deserialize)]
        struct WithOwners {
            metadata: OwnerList,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct OwnerList {
            owner_references: Vec<OwnerName>,
        }
        let mut owners = live.decode::<WithOwners>().ok()?.metadata.owner_references;
        // A claim that belongs to a Pod is an ephemeral volume.
        owners.retain(|owner| owner.kind != Kind::POD.name());
        (!owners.is_empty())
            .then(|| Self { namespace: Self::group_in(live.key.namespace()), owners })
    }

    fn group(&self) -> Option<&Key> {
        Some(&self.namespace)
    }
}
