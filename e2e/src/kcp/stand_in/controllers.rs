//! What kcp's own controllers do: phases, hashes, bindings and endpoints.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::tree::{ROOT, TENANCY, Tree, Workspace, referenced, type_of};
use crate::cluster::{items, text};
use crate::control_plane::random_hex;
use crate::kcp::kinds::{
    API_BINDING, API_EXPORT, ENDPOINT_SLICE, SCHEMA, WORKSPACE, WORKSPACE_TYPE, condition,
    from_schema, object, report,
};

/// Gives `root` what it has before anyone writes to it.
pub async fn seed(tree: &Tree, root: &Workspace) -> Result<()> {
    tree.serve_tenancy(root).await?;
    for name in [TENANCY, "shards.core.kcp.io", "topology.kcp.io"] {
        let export =
            root.plane.admin.apply_object(&object(API_EXPORT, "", name, json!({}))).await?;
        identify(root, &export).await?;
    }
    let bindings = [TENANCY, "topology.kcp.io"].map(|name| json!({"path": ROOT, "export": name}));
    let universal =
        object(WORKSPACE_TYPE, "", "universal", json!({"defaultAPIBindings": bindings}));
    root.plane.admin.apply_object(&universal).await.map(drop)
}

/// Takes everything one step further, so that each phase can be seen.
pub async fn step(tree: &Tree, shard: &str) -> Result<()> {
    let mut in_use = BTreeSet::new();
    // One that is deleted on the way is left out.
    for workspace in tree.all().into_iter().filter(|it| tree.find(&it.path).is_some()) {
        let cluster = &workspace.plane.admin;
        for binding in cluster.list(API_BINDING, "").await? {
            let (path, name) = referenced(&binding["spec"]["reference"]["export"], &workspace.path);
            let bound = bind(tree, &workspace, path, name).await?;
            let phase = if bound { "Bound" } else { "Binding" };
            let conditions = [condition("InitialBindingCompleted", bound)];
            report(
                cluster,
                API_BINDING,
                &binding,
                json!({"phase": phase, "conditions": conditions}),
            )
            .await?;
            let export = (path.to_owned(), name.to_owned());
            if bound && workspace.exports.lock().insert(export.clone()) {
                tree.consumers.send_replace(());
            }
            in_use.extend(bound.then_some(export));
        }
        for export in cluster.list(API_EXPORT, "").await? {
            identify(&workspace, &export).await?;
        }
        if workspace.bound.lock().contains(TENANCY) {
            let children = cluster.list(WORKSPACE, "").await?;
            let names: Vec<_> = children.iter().map(|it| text(it, "/metadata/name")).collect();
            tree.retain(&workspace.path, &names);
            for child in &children {
                advance(tree, &workspace, child, shard).await?;
            }
        }
    }
    for workspace in tree.all() {
        for slice in workspace.plane.admin.list(ENDPOINT_SLICE, "").await? {
            let (path, name) = referenced(&slice["spec"]["export"], &workspace.path);
            if let Some(home) =
                tree.find(path).filter(|_| in_use.contains(&(path.into(), name.into())))
            {
                let url = format!("{shard}/services/apiexport/{}/{name}", home.id);
                let status = json!({"endpoints": [{"url": url}]});
                report(&workspace.plane.admin, ENDPOINT_SLICE, &slice, status).await?;
            }
        }
    }
    Ok(())
}

async fn identify(workspace: &Workspace, export: &Value) -> Result<()> {
    if !text(export, "/status/identityHash").is_empty() {
        return Ok(());
    }
    let (cluster, name) = (workspace.plane.admin.as_manager("kcp"), text(export, "/metadata/name"));
    let identity = json!({"secretRef": {"namespace": "kcp-system", "name": name}});
    cluster.patch(API_EXPORT, "", name, json!({"spec": {"identity": identity}})).await?;
    if cluster.find(ENDPOINT_SLICE, "", name).await?.is_none() {
        let spec = json!({"export": {"path": workspace.path, "name": name}});
        cluster.apply_object(&object(ENDPOINT_SLICE, "", name, spec)).await?;
    }
    let status =
        json!({"identityHash": random_hex()?, "conditions": [condition("IdentityValid", true)]});
    report(&cluster, API_EXPORT, export, status).await
}

/// Serves an export's kinds in a workspace, once the export has its hash and all its schemas.
async fn bind(tree: &Tree, workspace: &Workspace, path: &str, name: &str) -> Result<bool> {
    let export = tree.read(path, API_EXPORT, name).await?.unwrap_or_default();
    if text(&export, "/status/identityHash").is_empty() {
        return Ok(false);
    }
    if (path, name) == (ROOT, TENANCY) {
        tree.serve_tenancy(workspace).await?;
    }
    let mut new = Vec::new();
    for name in items(&export, "/spec/resources").iter().map(|it| text(it, "/schema")) {
        if !workspace.bound.lock().contains(name) {
            let Some(schema) = tree.read(path, SCHEMA, name).await? else { return Ok(false) };
            new.push((name, [from_schema(&schema)]));
        }
    }
    let served = new.iter().map(|(name, crds)| tree.serve(workspace, name, crds));
    futures::future::try_join_all(served).await?;
    Ok(true)
}

async fn advance(tree: &Tree, parent: &Workspace, child: &Value, shard: &str) -> Result<()> {
    let (cluster, name) = (parent.plane.admin.as_manager("kcp"), text(child, "/metadata/name"));
    let path = format!("{}:{name}", parent.path);
    let (type_path, type_name) = type_of(child);
    let Some(workspace) = tree.find(&path) else {
        if text(child, "/status/phase").is_empty() {
            return report(&cluster, WORKSPACE, child, json!({"phase": "Scheduling"})).await;
        }
        let workspace =
            tree.add(&parent.plane, &path, (type_path.into(), type_name.into())).await?;
        let spec = json!({"cluster": workspace.id, "URL": format!("{shard}/clusters/{path}")});
        cluster.patch(WORKSPACE, "", name, json!({"spec": spec})).await?;
        let status = json!({"phase": "Initializing", "initializers": ["system:apibindings"]});
        return report(&cluster, WORKSPACE, child, status).await;
    };
    if child["status"]["phase"] == "Initializing" && !initialize(tree, &workspace).await? {
        return Ok(());
    }
    let phase = if *workspace.unavailable.lock() { "Unavailable" } else { "Ready" };
    report(&cluster, WORKSPACE, child, json!({"phase": phase, "initializers": null})).await
}

/// Creates the default bindings of a workspace's type and of the types that it extends, and says
/// whether all are bound.
async fn initialize(tree: &Tree, workspace: &Workspace) -> Result<bool> {
    let (mut types, mut seen) = (vec![workspace.type_.clone()], BTreeSet::new());
    let mut all_bound = true;
    while let Some((path, name)) = types.pop() {
        let type_ = tree.read(&path, WORKSPACE_TYPE, &name).await?.context("the type is gone")?;
        let bases = items(&type_, "/spec/extend/with").iter().map(|it| referenced(it, &path));
        let bases = bases.map(|(path, name)| (path.to_owned(), name.to_owned()));
        types.extend(bases.filter(|base| seen.insert(base.clone())));
        for default in items(&type_, "/spec/defaultAPIBindings") {
            let export = json!({"path": referenced(default, &path).0, "name": default["export"]});
            let name = format!("{}-{}", text(default, "/export"), &workspace.id[..5]);
            let binding = object(API_BINDING, "", &name, json!({"reference": {"export": export}}));
            let cluster = &workspace.plane.admin;
            let binding = match cluster.find(API_BINDING, "", &name).await? {
                Some(existing) => existing,
                None => cluster.apply_object(&binding).await?,
            };
            all_bound &= binding["status"]["phase"] == "Bound";
        }
    }
    Ok(all_bound)
}
