//! Who has installed an object, as the object's labels and annotations tell.

use std::fmt;

use crate::object::{Key, Live};

pub(super) const KUSTOMIZATION_NAME: &str = "kustomize.toolkit.fluxcd.io/name";

/// The kinds that charts often have, and that the operator's role lets it get.
const COMMON_KINDS: [(&str, &str); 10] = [
    (
        "v1",
        "ConfigMap Namespace PersistentVolume PersistentVolumeClaim Secret Service ServiceAccount",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
    ("apps/v1", "DaemonSet Deployment StatefulSet"),
    ("autoscaling/v2", "HorizontalPodAutoscaler"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress IngressClass NetworkPolicy"),
    ("policy/v1", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("storage.k8s.io/v1", "StorageClass"),
];

pub(crate) enum ObjectOwner {
    /// Helm's release, and the HelmRelease through which Helm has last written the object.
    HelmRelease {
        key: Key,
        through: Option<Key>,
    },
    Kustomization(Key),
    Application(ApplicationId),
}

/// An Application, as Argo CD's tracking annotation names it.
#[derive(Debug, PartialEq)]
pub(crate) struct ApplicationId {
    /// Argo CD leaves its own namespace out.
    namespace: Option<Box<str>>,
    pub name: Box<str>,
}

impl ObjectOwner {
    pub fn of(object: &Live) -> Option<Self> {
        let of_helm = helm_release_of(object)
            .map(|key| Self::HelmRelease { key, through: flux_release_of(object) });
        of_helm
            .or_else(|| ApplicationId::of(object).map(Self::Application))
            .or_else(|| kustomization_of(object).map(Self::Kustomization))
    }
}

impl fmt::Display for ObjectOwner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HelmRelease { key, .. } => write!(f, "the Helm release {}", key.name()),
            Self::Kustomization(key) => write!(f, "the Kustomization {key}"),
            Self::Application(id) => write!(f, "the Application {}", id.key_or_in("")),
        }
    }
}

impl ApplicationId {
    pub(super) fn of(object: &Live) -> Option<Self> {
        let (id, _) = object.annotation("argocd.argoproj.io/tracking-id")?.split_once(':')?;
        let (namespace, name) = id.split_once('_').unzip();
        Some(Self { namespace: namespace.map(Into::into), name: name.unwrap_or(id).into() })
    }

    pub fn key_or_in(&self, namespace: &str) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or(namespace), &self.name)
    }

    pub fn is(&self, application: &Key) -> bool {
        self.key_or_in(application.namespace()) == *application
    }
}

pub(super) fn helm_release_of(object: &Live) -> Option<Key> {
    let annotation = |key| object.annotation(key);
    Some(Key::new(
        annotation("meta.helm.sh/release-namespace")?,
        annotation("meta.helm.sh/release-name")?,
    ))
}

fn flux_release_of(object: &Live) -> Option<Key> {
    Some(Key::new(
        object.label("helm.toolkit.fluxcd.io/namespace")?,
        object.label("helm.toolkit.fluxcd.io/name")?,
    ))
}

pub(super) fn kustomization_of(object: &Live) -> Option<Key> {
    Some(Key::new(
        object.label("kustomize.toolkit.fluxcd.io/namespace")?,
        object.label(KUSTOMIZATION_NAME)?,
    ))
}

/// Argo CD may be set to track its objects by a label of any name.
pub(super) fn is_from_argo(object: &Live) -> bool {
    ApplicationId::of(object).is_some() || object.has_manager("argocd-controller")
}

pub(crate) fn api_version_of_common_kind(kind: &str) -> Option<&'static str> {
    let has_it = |(_, kinds): &(_, &str)| kinds.split(' ').any(|own| own == kind);
    COMMON_KINDS.into_iter().find(has_it).map(|(api_version, _)| api_version)
}
