//! The kinds of kcp, of its operator and of cert-manager, and their CRDs.
#![allow(missing_docs)]

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::text;
use crate::crds::{definition, open, real};
use crate::kinds::Kind;
use crate::stand_in::includes;
use crate::{Cluster, Crds};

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
pub const PROVIDER: Kind =
    Kind::new("providers.platform-mesh.io/v1alpha1", "Provider", "providers");
pub const ROOT_SHARD: Kind = Kind::new(OPERATOR, "RootShard", "rootshards");
pub const FRONT_PROXY: Kind = Kind::new(OPERATOR, "FrontProxy", "frontproxies");
pub const ISSUER: Kind = Kind::new("cert-manager.io/v1", "Issuer", "issuers");
pub const CERTIFICATE: Kind = Kind::new("cert-manager.io/v1", "Certificate", "certificates");

/// The CRDs of the cluster that kcp runs on.
pub(crate) fn around_kcp(crds: Crds) -> Result<Vec<Value>> {
    match crds {
        Crds::Real => real(&["cert-manager", "kcp-operator"]),
        _ => Ok([ROOT_SHARD, FRONT_PROXY, ISSUER, CERTIFICATE]
            .map(|it| small(it, "Namespaced"))
            .into()),
    }
}

/// The CRDs of kcp's own kinds.
pub(crate) fn inside_kcp(crds: Crds) -> Result<Vec<Value>> {
    if let Crds::Real = crds {
        return real(&["kcp"]);
    }
    let mut export = small(API_EXPORT, "Cluster");
    let mut current = export["spec"]["versions"][0].take();
    let mut older = current.clone();
    // As in kcp, an apply merges these lists item by item.
    let (word, key) = (json!({"type": "string"}), json!({"type": "string", "default": ""}));
    let keyed = |first: &str| {
        let item = open(json!({first: key, "group": key}));
        json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [first, "group"]})
    };
    let set = json!({"type": "array", "items": word, "x-kubernetes-list-type": "set"});
    for (version, field, list) in
        [(&mut older, "latestResourceSchemas", set), (&mut current, "resources", keyed("name"))]
    {
        let spec = open(json!({field: list, "permissionClaims": keyed("resource")}));
        version["schema"]["openAPIV3Schema"] = open(json!({"spec": spec}));
    }
    (older["name"], older["storage"]) = (json!("v1alpha1"), json!(false));
    export["spec"]["versions"] = json!([older, current]);
    let others = [WORKSPACE, WORKSPACE_TYPE, AUTHENTICATION, API_BINDING, SCHEMA, ENDPOINT_SLICE];
    Ok(others.map(|kind| small(kind, "Cluster")).into_iter().chain([export]).collect())
}

fn small(kind: Kind, scope: &str) -> Value {
    definition(kind, scope, open(json!({})))
}

/// The CRD that serves an APIResourceSchema.
pub(crate) fn from_schema(schema: &Value) -> Value {
    let spec = &schema["spec"];
    let mut versions = spec["versions"].clone();
    for version in versions.as_array_mut().into_iter().flatten() {
        version["schema"] = json!({"openAPIV3Schema": version["schema"].take()});
    }
    let [plural, group] = ["/names/plural", "/group"].map(|it| text(spec, it));
    json!({
        "apiVersion": crate::kinds::CRD.api_version,
        "kind": crate::kinds::CRD.kind,
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "names": spec["names"], "scope": spec["scope"], "versions": versions},
    })
}

/// An object with this spec. The namespace may be empty.
pub(crate) fn object(kind: Kind, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    let mut object =
        json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    object
}

/// A condition with a fixed time, so that setting it again changes nothing.
pub(crate) fn condition(type_: &str, holds: bool) -> Value {
    json!({
        "type": type_, "status": if holds { "True" } else { "False" },
        "reason": "StandIn", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z",
    })
}

/// Merges `status` into an object's, unless it is there.
pub(crate) async fn report(
    cluster: &Cluster,
    kind: Kind,
    object: &Value,
    status: Value,
) -> Result<()> {
    if !includes(&object["status"], &status) {
        let (namespace, name) =
            (text(object, "/metadata/namespace"), text(object, "/metadata/name"));
        cluster.patch_status(kind, namespace, name, status).await?;
    }
    Ok(())
}
