//! What is desired in kcp: manifests, connections, kubeconfigs and RBAC.

mod account;
mod address;
pub(crate) mod connection;
pub(crate) mod inventory;
pub(crate) mod kubeconfig;
pub(crate) mod manifest;
mod path;
pub(crate) mod rbac;
pub(crate) mod toggles;
pub(crate) mod token;
pub(crate) mod variables;

pub(crate) use account::Account;
pub(crate) use address::Address;
pub(crate) use path::WorkspacePath;

/// On each object in kcp: the id of its workspace.
pub(crate) const CLUSTER_ANNOTATION: &str = "kcp.io/cluster";

/// Where the platform's services run, whatever the flags say about kcp.
pub(crate) const SYSTEM_NAMESPACE: &str = "platform-mesh-system";
