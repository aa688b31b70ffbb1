//! The kinds of kcp, of its operator and of cert-manager, and their CRDs.
#![allow(missing_docs)]

use anyhow::Result;
use serde_json::{Value, json};

use crate::Crds;
use crate::crds::{definition, open, real};
use crate::kinds::Kind;

const TENANCY: &str = "tenancy.kcp.io/v1alpha1";
const APIS: &str = "apis.kcp.io/v1alpha1";
const APIS_2: &str = "apis.kcp.io/v1alpha2";
const OPERATOR: &str = "operator.kcp.io/v1alpha1";

pub const WORKSPACE: Kind = Kind::new(TENANCY, "Workspace", "workspaces");
pub const WORKSPACE_TYPE: Kind = Kind::new(TENANCY, "WorkspaceType", "workspacetypes");
pub const AUTHENTICATION: Kind = Kind::new(
    TENANCY,
    "WorkspaceAuthenticationConfiguration",
    "workspaceauthenticationconfigurations",
);
pub const API_EXPORT: Kind = Kind::new(APIS_2, "APIExport", "apiexports");
pub const API_BINDING: Kind = Kind::new(APIS_2, "APIBinding", "apibindings");
pub const SCHEMA: Kind = Kind::new(APIS, "APIResourceSchema", "apiresourceschemas");
pub const ENDPOINT_SLICE: Kind =
    Kind::new(APIS, "APIExportEndpointSlice", "apiexportendpointslices");
pub const IDENTITY_PROVIDER: Kind = Kind::new(
    "core.platform-mesh.io/v1alpha1",
    "IdentityProviderConfiguration",
    "identityproviderconfigurations",
);
pub const ROOT_SHARD: Kind = Kind::new(OPERATOR, "RootShard", "rootshards");
pub const FRONT_PROXY: Kind = Kind::new(OPERATOR, "FrontProxy", "frontproxies");
pub const ISSUER: Kind = Kind::new("cert-manager.io/v1", "Issuer", "issuers");
pub const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate", "certificates");

/// The CRDs of the cluster that kcp runs on.
pub(super) fn around_kcp(crds: Crds) -> Result<Vec<Value>> {
    match crds {
        Crds::Real => real(&["cert-manager", "kcp-operator"]),
        _ => Ok([ROOT_SHARD, FRONT_PROXY, ISSUER, CERTIFICATE]
            .map(|it| small(it, "Namespaced"))
            .into()),
    }
}

/// The CRDs of kcp's own kinds.
pub(super) fn inside_kcp(crds: Crds) -> Result<Vec<Value>> {
    if let Crds::Real = crds {
        return real(&["kcp"]);
    }
    let mut export = small(API_EXPORT, "Cluster");
    let current = export["spec"]["versions"][0].take();
    let mut older = current.clone();
    (older["name"], older["storage"]) = (json!("v1alpha1"), json!(false));
    export["spec"]["versions"] = json!([older, current]);
    let others = [WORKSPACE, WORKSPACE_TYPE, AUTHENTICATION, API_BINDING, SCHEMA, ENDPOINT_SLICE];
    Ok(others.map(|kind| small(kind, "Cluster")).into_iter().chain([export]).collect())
}

fn small(kind: Kind, scope: &str) -> Value {
    definition(kind, scope, open(json!({})))
}

/// The CRD that serves an APIResourceSchema.
pub(super) fn from_schema(schema: &Value) -> Value {
    let spec = &schema["spec"];
    let mut versions = spec["versions"].clone();
    for version in versions.as_array_mut().into_iter().flatten() {
        version["schema"] = json!({"openAPIV3Schema": version["schema"].take()});
    }
    let [plural, group] = ["/names/plural", "/group"].map(|it| crate::cluster::text(spec, it));
    json!({
        "apiVersion": crate::kinds::CRD.api_version,
        "kind": crate::kinds::CRD.kind,
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "names": spec["names"], "scope": spec["scope"], "versions": versions},
    })
}

/// An object with this spec. The namespace may be empty.
pub(super) fn object(kind: Kind, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    let mut object =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    object
}
