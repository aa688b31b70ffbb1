//! The ManagedProvider resource. The schema accepts whatever the Go operator's CRD accepts, and drops no
//! field of that CRD.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::or_empty;
use serde_json::Value;

use crate::fields::free_form;
use crate::spec::PathStep;

/// A provider that the platform registers in kcp and installs.
#[serde_with::skip_serializing_none]
#[derive(CustomResource, Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "providers.platform-mesh.io",
    version = "v1alpha1",
    kind = "ManagedProvider",
    plural = "managedproviders",
    namespaced,
    status = "ManagedProviderStatus",
    doc = "A provider that the platform registers in kcp and installs.",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ManagedProviderSpec {
    /// The PlatformMesh, in the same namespace, that must be Ready first.
    pub platform_mesh_ref: PlatformMeshRef,
    /// The name and the workspace of the Provider in kcp.
    pub provider: Option<ProviderRef>,
    /// The server address to put in the Provider's kubeconfig.
    pub provider_host_override: Option<String>,
    /// The Secret that gets a copy of the Provider's kubeconfig.
    pub provider_kubeconfig_secret: Option<KubeconfigSecret>,
    /// The charts to install.
    pub runtime_deployments: Vec<RuntimeDeployment>,
    /// The Secret with a kubeconfig for the cluster to install the charts in.
    pub runtime_kubeconfig_secret_name: Option<String>,
    /// When true, deleting the ManagedProvider also deletes the Provider and its workspace in kcp.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cleanup_on_delete: bool,
}

/// A PlatformMesh in the same namespace.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlatformMeshRef {
    /// The PlatformMesh's name.
    pub name: String,
}

/// A Provider in kcp.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ProviderRef {
    /// The Provider's name.
    pub name: String,
    /// The workspace that contains the Provider, such as `root:providers`.
    #[schemars(pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?(:[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$"))]
    pub path: String,
}

/// A key of a Secret in the same namespace.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KubeconfigSecret {
    /// The Secret's name.
    pub name: String,
    /// The key in the Secret's data.
    pub key: String,
}

/// One chart. Give either `flux` or `ocm`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuntimeDeployment {
    /// A chart that Flux pulls directly.
    pub flux: Option<FluxChart>,
    /// A chart that OCM resolves.
    pub ocm: Option<OcmChart>,
}

/// A chart in an OCI registry or a Helm repository.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FluxChart {
    /// Whether `registry` is an OCI registry or a Helm repository.
    #[serde(rename = "type", default)]
    pub type_: RegistryType,
    /// The registry or the repository.
    pub registry: String,
    /// The chart's name.
    pub chart: String,
    /// The chart's version.
    pub version: String,
    /// When true, the registry is reached over plain HTTP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    /// Helm values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(default, schema_with = "free_form")]
    pub values: Option<Value>,
}

/// Where a chart is kept.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RegistryType {
    /// An OCI registry.
    #[default]
    Oci,
    /// A Helm repository.
    Helm,
}

/// A chart in an OCM component.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OcmChart {
    /// The name of the objects that are created for the chart.
    pub name: Option<String>,
    /// The registry that holds the component.
    pub registry: String,
    /// The component's name.
    pub component: String,
    /// The component's version.
    pub version: String,
    /// The references to follow from `component`.
    pub reference_path: Vec<PathStep>,
    /// The chart's name among the component's resources.
    pub resource_name: Option<String>,
    /// When true, the registry is reached over plain HTTP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    /// Helm values.
    #[schemars(default, schema_with = "free_form")]
    pub values: Option<Value>,
}

/// What was last observed of a ManagedProvider.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedProviderStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The ManagedProvider's phase, such as `Deploying` or `Ready`.
    pub phase: Option<String>,
    /// One condition for each subroutine, then `Ready`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The Secret that has the copy of the Provider's kubeconfig.
    pub provider_kubeconfig_secret_ref: Option<k8s_openapi::api::core::v1::SecretReference>,
}
