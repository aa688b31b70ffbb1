//! The kinds that tests read and write.
#![allow(missing_docs)]

/// A kind of object, and where the API serves it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Kind {
    pub const fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self { api_version, kind, plural }
    }

    pub(crate) fn group_and_version(self) -> (&'static str, &'static str) {
        self.api_version.split_once('/').unwrap_or(("", self.api_version))
    }
}

const SOURCE: &str = "source.toolkit.fluxcd.io/v1";
const OCM: &str = "delivery.ocm.software/v1alpha1";
const ARGO: &str = "argoproj.io/v1alpha1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const PLATFORM_MESH: Kind =
    Kind::new("core.platform-mesh.io/v1alpha1", "PlatformMesh", "platformmeshes");
pub const MODULE: Kind = Kind::new("core.platform-mesh.io/v1alpha1", "Module", "modules");
pub const MANAGED_PROVIDER: Kind =
    Kind::new("providers.platform-mesh.io/v1alpha1", "ManagedProvider", "managedproviders");
pub const RESOURCE: Kind = Kind::new(OCM, "Resource", "resources");
pub const OCM_REPOSITORY: Kind = Kind::new(OCM, "Repository", "repositories");
pub const OCM_COMPONENT: Kind = Kind::new(OCM, "Component", "components");
pub const HELM_CHART: Kind = Kind::new(SOURCE, "HelmChart", "helmcharts");
pub const OCI_REPOSITORY: Kind = Kind::new(SOURCE, "OCIRepository", "ocirepositories");
pub const HELM_REPOSITORY: Kind = Kind::new(SOURCE, "HelmRepository", "helmrepositories");
pub const GIT_REPOSITORY: Kind = Kind::new(SOURCE, "GitRepository", "gitrepositories");
pub const HELM_RELEASE: Kind =
    Kind::new("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases");
pub const KUSTOMIZATION: Kind =
    Kind::new("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations");
pub const APPLICATION: Kind = Kind::new(ARGO, "Application", "applications");
pub const APP_PROJECT: Kind = Kind::new(ARGO, "AppProject", "appprojects");

/// Every kind that a profile turns into.
pub const DELIVERED: [Kind; 8] = [
    RESOURCE,
    OCI_REPOSITORY,
    HELM_REPOSITORY,
    GIT_REPOSITORY,
    HELM_RELEASE,
    KUSTOMIZATION,
    APPLICATION,
    APP_PROJECT,
];

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet", "statefulsets");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const VOLUME_CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const EVENT: Kind = Kind::new("v1", "Event", "events");
pub const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces");
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new(RBAC, "ClusterRoleBinding", "clusterrolebindings");
pub const CRD: Kind =
    Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
