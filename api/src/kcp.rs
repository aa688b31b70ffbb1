use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::fields::or_empty;

/// What the operator sets up in kcp, beyond the manifests.
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kcp {
    /// The kubeconfig Secrets to create. When the list is empty, the twelve default Secrets are created.
    pub provider_connections: Vec<ProviderConnection>,
    /// The kubeconfig Secrets to create in addition to `providerConnections` or the defaults.
    pub extra_provider_connections: Vec<ProviderConnection>,
    /// The APIExports to add to the default API bindings of workspace types.
    #[serde(rename = "extraDefaultAPIBindings")]
    pub extra_default_api_bindings: Vec<DefaultApiBinding>,
    /// The workspaces to create in addition to the manifests' workspaces. Extra workspaces are never deleted.
    pub extra_workspaces: Vec<ExtraWorkspace>,
}

/// A Secret with a kubeconfig for kcp.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderConnection {
    /// The Secret's name.
    pub secret: String,
    /// The Secret's namespace, which must exist.
    pub namespace: Option<String>,
    /// The workspace that the kubeconfig points to, such as `root:platform-mesh-system`.
    pub path: Option<String>,
    /// With `adminAuth`: a URL path to use in place of the workspace's URL path.
    pub raw_path: Option<String>,
    /// An APIExportEndpointSlice in the workspace, which gives the URL path and the export.
    pub endpoint_slice_name: Option<String>,
    /// The APIExports in the workspace whose resources a scoped token may use.
    #[schemars(inner(length(min = 1)))]
    pub api_export_names: Vec<String>,
    /// The older form of `apiExportNames`, for one export.
    pub api_export_name: Option<String>,
    /// When true, the kubeconfig has kcp's admin credentials. Otherwise the kubeconfig has a scoped token,
    /// which needs `path` and either `endpointSliceName` or `apiExportNames`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub admin_auth: bool,
    /// When true, a scoped token may only get, list and watch. `readOnly` cannot be used with `adminAuth`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub read_only: bool,
    /// When true, the server is kcp's public address and not the front proxy's Service.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external: bool,
}

/// An APIExport that every new workspace of a type binds.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DefaultApiBinding {
    /// The WorkspaceType, as `<workspace>:<name>`, such as `root:account`.
    pub workspace_type_path: String,
    /// The APIExport's name.
    pub export: String,
    /// The APIExport's workspace.
    pub path: String,
}

/// A workspace to create.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ExtraWorkspace {
    /// The workspace's full path, such as `root:providers:acme`.
    pub path: String,
    /// The workspace's type.
    #[serde(rename = "type")]
    pub type_: WorkspaceTypeRef,
}

/// A WorkspaceType.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct WorkspaceTypeRef {
    /// The type's name.
    pub name: String,
    /// The workspace that holds the type.
    pub path: String,
}
