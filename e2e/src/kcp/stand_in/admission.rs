//! The writes that kcp refuses and a plain API server would take.

use anyhow::Result;
use http::Request;
use http::header::CONTENT_TYPE;
use serde_json::Value;

use super::tree::{ROOT, Tree, Workspace, referenced, type_of};
use crate::cluster::{items, text};
use crate::http::{Access, Target};
use crate::kcp::kinds::{
    API_BINDING, API_EXPORT, ENDPOINT_SLICE, SCHEMA, WORKSPACE, WORKSPACE_TYPE,
};
use crate::kinds::Kind;

/// The kinds that are checked, each with the field that cannot change.
const CHECKED: [(Kind, Option<&str>); 6] = [
    (WORKSPACE, Some("/spec/type")),
    (API_BINDING, Some("/spec/reference")),
    (ENDPOINT_SLICE, Some("/spec/export")),
    (SCHEMA, Some("/spec")),
    (API_EXPORT, None),
    (WORKSPACE_TYPE, None),
];

/// The groups that can be claimed without an identity hash, besides `*.k8s.io`.
const BUILT_IN: [&str; 3] = ["", "apis.kcp.io", "core.kcp.io"];

/// Why kcp would answer this request with 403, if it would.
pub async fn objection(
    tree: &Tree,
    workspace: &Workspace,
    request: &Request<Vec<u8>>,
) -> Result<Option<String>> {
    let target = Target::of(request);
    let checked = CHECKED.into_iter().find(|(kind, _)| kind.plural == target.resource);
    let changes = target.access == Access::Write && request.method() != http::Method::DELETE;
    let Some((kind, immutable)) = checked.filter(|_| changes && target.subresource.is_empty())
    else {
        return Ok(None);
    };
    // If the server itself refuses, it says so again on the real request.
    let Ok(new) = dry_run(workspace, request).await else { return Ok(None) };
    if let Some(field) = immutable
        && let Some(old) = workspace.plane.admin.find(kind, "", &target.name).await?
    {
        let changed = old.pointer(field) != new.pointer(field);
        return Ok(changed.then(|| format!("{} is immutable", field[1..].replace('/', "."))));
    }
    match kind {
        WORKSPACE => check_type(tree, workspace, &new).await,
        API_BINDING => check_export(tree, workspace, &new["spec"]["reference"]["export"]).await,
        ENDPOINT_SLICE => check_export(tree, workspace, &new["spec"]["export"]).await,
        WORKSPACE_TYPE => check_default_bindings(tree, workspace, &new).await,
        _ => Ok(check_claims(&new)),
    }
}

/// What the object would be, whichever kind of patch the request is.
async fn dry_run(workspace: &Workspace, request: &Request<Vec<u8>>) -> Result<Value> {
    let uri = request.uri();
    let url = format!("{}?dryRun=All&{}", uri.path(), uri.query().unwrap_or_default());
    let mut trial =
        Request::builder().method(request.method()).uri(url).body(request.body().clone())?;
    trial
        .headers_mut()
        .extend(request.headers().get(CONTENT_TYPE).map(|it| (CONTENT_TYPE, it.clone())));
    Ok(workspace.plane.admin.client().request(trial).await?)
}

async fn check_export(tree: &Tree, here: &Workspace, export: &Value) -> Result<Option<String>> {
    let (path, name) = referenced(export, &here.path);
    // kcp looks an export up only to find a workspace that it does not know.
    let is_known = path == ROOT || text(export, "/path").is_empty();
    let missing = !is_known && tree.read(path, API_EXPORT, name).await?.is_none();
    Ok(missing.then(|| format!("no permission to bind to export {path}:{name}")))
}

/// A binding that is added needs its workspace, and not yet its export.
async fn check_default_bindings(
    tree: &Tree,
    here: &Workspace,
    new: &Value,
) -> Result<Option<String>> {
    let old = tree
        .read(&here.path, WORKSPACE_TYPE, text(new, "/metadata/name"))
        .await?
        .unwrap_or_default();
    let [old, new] = [&old, new].map(|it| items(it, "/spec/defaultAPIBindings"));
    let mut added = new.iter().filter(|binding| !old.contains(binding));
    let refused = added.find(|binding| tree.find(referenced(binding, &here.path).0).is_none());
    Ok(refused.map(|it| {
        format!("no permission to bind to export {}:{}", text(it, "/path"), text(it, "/export"))
    }))
}

fn check_claims(export: &Value) -> Option<String> {
    let lacks_hash = |claim: &&Value| {
        let group = text(claim, "/group");
        !BUILT_IN.contains(&group)
            && !group.ends_with(".k8s.io")
            && text(claim, "/identityHash").is_empty()
    };
    let claim = items(export, "/spec/permissionClaims").iter().find(lacks_hash)?;
    Some(format!("identityHash is required for the claim on {}", text(claim, "/resource")))
}

async fn check_type(tree: &Tree, parent: &Workspace, child: &Value) -> Result<Option<String>> {
    let own = type_of(child);
    let parents = (parent.type_.0.as_str(), parent.type_.1.as_str());
    let Some(own_type) = tree.read(own.0, WORKSPACE_TYPE, own.1).await? else {
        return Ok(Some(format!(
            r#"Internal error occurred: workspacetypes.tenancy.kcp.io "{}:{}" not found"#,
            own.0, own.1
        )));
    };
    let parent_type = tree.read(parents.0, WORKSPACE_TYPE, parents.1).await?.unwrap_or_default();
    let allows = |type_: &Value, limit: &str, other: (&str, &str)| {
        let allowed = items(&type_["spec"][limit], "/types");
        allowed.is_empty() || allowed.iter().any(|it| referenced(it, "") == other)
    };
    let allowed = allows(&own_type, "limitAllowedParents", parents)
        && allows(&parent_type, "limitAllowedChildren", own);
    Ok((!allowed)
        .then(|| format!("a workspace of type {} cannot be inside {}", own.1, parent.path)))
}
