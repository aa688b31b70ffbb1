use std::fmt;

use kube::core::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use serde::{Serialize, Serializer};

/// A kind at one API version, and where it is served.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Kind(pub(crate) &'static KindFacts);

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub(crate) struct KindFacts {
    pub name: &'static str,
    pub api_version: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

/// Declares constants of [`Kind`] by API version, name, plural, and whether the kind is namespaced.
/// `in LIST` also declares a list of the constants.
macro_rules! kinds {
    (in $list:ident: $($constant:ident = $($fact:literal)*;)*) => {
        $crate::object::kinds! { $($constant = $($fact)*;)* }
        const $list: &[Kind] = &[$(Kind::$constant),*];
    };
    ($($constant:ident = $api_version:literal $name:literal $plural:literal $namespaced:literal;)*) => {
        impl $crate::object::Kind {
            $(
                #[doc = concat!("`", $name, "` of `", $api_version, "`.")]
                pub const $constant: Self = Self(&$crate::object::KindFacts {
                    name: $name,
                    api_version: $api_version,
                    plural: $plural,
                    namespaced: $namespaced,
                });
            )*
        }
    };
}
pub(crate) use kinds;

// Each kind of release has its constant in its own file.
kinds! {
    in BUILT_IN:
    PLATFORM_MESH = "core.platform-mesh.io/v1alpha1" "PlatformMesh" "platformmeshes" true;
    MODULE = "core.platform-mesh.io/v1alpha1" "Module" "modules" true;
    MANAGED_PROVIDER = "providers.platform-mesh.io/v1alpha1" "ManagedProvider" "managedproviders" true;
    PROVIDER = "providers.platform-mesh.io/v1alpha1" "Provider" "providers" false;
    OCM_REPOSITORY = "delivery.ocm.software/v1alpha1" "Repository" "repositories" true;
    RESOURCE = "delivery.ocm.software/v1alpha1" "Resource" "resources" true;
    OCM_COMPONENT = "delivery.ocm.software/v1alpha1" "Component" "components" true;
    HELM_REPOSITORY = "source.toolkit.fluxcd.io/v1" "HelmRepository" "helmrepositories" true;
    GIT_REPOSITORY = "source.toolkit.fluxcd.io/v1" "GitRepository" "gitrepositories" true;
    OCI_REPOSITORY = "source.toolkit.fluxcd.io/v1" "OCIRepository" "ocirepositories" true;
    HELM_CHART = "source.toolkit.fluxcd.io/v1" "HelmChart" "helmcharts" true;
    APP_PROJECT = "argoproj.io/v1alpha1" "AppProject" "appprojects" true;
    CONFIG_MAP = "v1" "ConfigMap" "configmaps" true;
    SECRET = "v1" "Secret" "secrets" true;
    EVENT = "v1" "Event" "events" true;
    CRD = "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false;
    POD = "v1" "Pod" "pods" true;
    DEPLOYMENT = "apps/v1" "Deployment" "deployments" true;
    STATEFUL_SET = "apps/v1" "StatefulSet" "statefulsets" true;
    DAEMON_SET = "apps/v1" "DaemonSet" "daemonsets" true;
    VOLUME_CLAIM = "v1" "PersistentVolumeClaim" "persistentvolumeclaims" true;
    VOLUME = "v1" "PersistentVolume" "persistentvolumes" false;
    JOB = "batch/v1" "Job" "jobs" true;
    LEASE = "coordination.k8s.io/v1" "Lease" "leases" true;
    NAMESPACE = "v1" "Namespace" "namespaces" false;
    SERVICE_ACCOUNT = "v1" "ServiceAccount" "serviceaccounts" true;
    TOKEN_REQUEST = "authentication.k8s.io/v1" "TokenRequest" "tokenrequests" true;
    CLUSTER_ROLE = "rbac.authorization.k8s.io/v1" "ClusterRole" "clusterroles" false;
    CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "clusterrolebindings" false;
    ISSUER = "cert-manager.io/v1" "Issuer" "issuers" true;
    CERTIFICATE = "cert-manager.io/v1" "Certificate" "certificates" true;
    ROOT_SHARD = "operator.kcp.io/v1alpha1" "RootShard" "rootshards" true;
    FRONT_PROXY = "operator.kcp.io/v1alpha1" "FrontProxy" "frontproxies" true;
    WORKSPACE = "tenancy.kcp.io/v1alpha1" "Workspace" "workspaces" false;
    WORKSPACE_TYPE = "tenancy.kcp.io/v1alpha1" "WorkspaceType" "workspacetypes" false;
    WORKSPACE_AUTHENTICATION = "tenancy.kcp.io/v1alpha1" "WorkspaceAuthenticationConfiguration" "workspaceauthenticationconfigurations" false;
    API_EXPORT = "apis.kcp.io/v1alpha2" "APIExport" "apiexports" false;
    ENDPOINT_SLICE = "apis.kcp.io/v1alpha1" "APIExportEndpointSlice" "apiexportendpointslices" false;
}

impl Kind {
    /// Finds a kind among the constants in this file.
    pub(crate) fn built_in(api_version: &str, name: &str) -> Option<Self> {
        BUILT_IN.iter().copied().find(|kind| kind.is(api_version, name))
    }

    pub(crate) fn is(self, api_version: &str, name: &str) -> bool {
        self.name() == name && self.api_version() == api_version
    }

    /// Makes any kind. Each distinct kind is kept for the life of the process, so pass only what a
    /// server's discovery or the code itself says.
    pub(crate) fn new(api_version: &str, name: &str, plural: &str, namespaced: bool) -> Self {
        static SEEN: Mutex<Vec<Kind>> = Mutex::new(Vec::new());
        let mut seen = SEEN.lock();
        let is_same = |Self(facts): &&Self| {
            (facts.api_version, facts.name, facts.plural, facts.namespaced)
                == (api_version, name, plural, namespaced)
        };
        if let Some(kind) = BUILT_IN.iter().chain(seen.iter()).find(is_same) {
            return *kind;
        }
        let keep = |text: &str| &*text.to_owned().leak();
        let (api_version, name, plural) = (keep(api_version), keep(name), keep(plural));
        let kind = Self(Box::leak(Box::new(KindFacts { name, api_version, plural, namespaced })));
        seen.push(kind);
        kind
    }

    /// The name, such as `HelmRelease`.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    pub fn api_version(self) -> &'static str {
        self.0.api_version
    }

    /// The API group, which is empty for Kubernetes' core kinds.
    pub(crate) fn group(self) -> &'static str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn plural(self) -> &'static str {
        self.0.plural
    }

    pub(crate) fn is_namespaced(self) -> bool {
        self.0.namespaced
    }

    /// The kind in the form that kube's dynamic API takes.
    pub fn api_resource(self) -> ApiResource {
        let (group, version) =
            self.api_version().split_once('/').unwrap_or(("", self.api_version()));
        let gvk = GroupVersionKind::gvk(group, version, self.name());
        ApiResource::from_gvk_with_plural(&gvk, self.0.plural)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}/{}", self.api_version(), self.name()))
    }
}
