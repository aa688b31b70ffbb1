//! The workspaces, each an API server of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::kinds::{API_BINDING, API_EXPORT, ENDPOINT_SLICE, IDENTITY_PROVIDER, SCHEMA, WORKSPACE};
use crate::control_plane::random_hex;
use crate::kinds::Kind;
use crate::stand_in::follow::events;
use crate::{Cluster, ControlPlane};

pub const ROOT: &str = "root";
pub const TENANCY: &str = "tenancy.kcp.io";

/// The manifests' webhooks fail closed, and name hosts that exist only in a cluster.
const NO_WEBHOOKS: &str =
    "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook";

pub struct Tree {
    workspaces: Mutex<BTreeMap<String, Arc<Workspace>>>,
    crds: Vec<Value>,
    /// Fires when anything changes that the controllers act on.
    pub changed: Arc<Notify>,
}

pub struct Workspace {
    pub path: String,
    /// The logical cluster's name.
    pub id: String,
    /// The path and name of its WorkspaceType.
    pub type_: (String, String),
    pub plane: ControlPlane,
    /// Passes on the credentials that a request carries.
    pub upstream: kube::Client,
    /// The schemas whose kinds are served here.
    pub bound: Mutex<BTreeSet<String>>,
    pub unavailable: Mutex<bool>,
    watches: Mutex<JoinSet<()>>,
}

impl Tree {
    pub fn new(crds: Vec<Value>) -> Self {
        Self { workspaces: Mutex::default(), crds, changed: Arc::default() }
    }

    /// The workspace with this path or id.
    pub fn find(&self, name: &str) -> Option<Arc<Workspace>> {
        self.workspaces.lock().values().find(|it| it.path == name || it.id == name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Workspace>> {
        self.workspaces.lock().values().cloned().collect()
    }

    /// An object of a workspace, if both exist.
    pub async fn read(&self, path: &str, kind: Kind, name: &str) -> Result<Option<Value>> {
        match self.find(path) {
            Some(workspace) => workspace.plane.admin.find(kind, "", name).await,
            None => Ok(None),
        }
    }

    /// Starts the server of a new workspace, beside `plane`.
    pub async fn add(
        &self,
        plane: &ControlPlane,
        path: &str,
        type_: (String, String),
    ) -> Result<Arc<Workspace>> {
        let plane = plane.another(&[NO_WEBHOOKS]).await?;
        plane.admin.install_crds(&self.crds_where(|group| group != TENANCY)).await?;
        let workspace = Arc::new(Workspace {
            path: path.into(),
            id: random_hex()?[..16].into(),
            type_,
            upstream: plane.upstream().await?,
            plane,
            bound: Mutex::default(),
            unavailable: Mutex::default(),
            watches: Mutex::default(),
        });
        for kind in [API_EXPORT, API_BINDING, SCHEMA, ENDPOINT_SLICE] {
            self.watch(&workspace, kind);
        }
        self.workspaces.lock().insert(path.into(), workspace.clone());
        Ok(workspace)
    }

    /// Serves the kinds of `tenancy.kcp.io` in a workspace.
    pub async fn serve_tenancy(&self, workspace: &Workspace) -> Result<()> {
        self.serve(workspace, TENANCY, &self.crds_where(|group| group == TENANCY)).await
    }

    /// Serves the CRDs of a schema in a workspace, unless it has them.
    pub async fn serve(&self, workspace: &Workspace, schema: &str, crds: &[Value]) -> Result<()> {
        if workspace.bound.lock().contains(schema) {
            return Ok(());
        }
        workspace.plane.admin.install_crds(crds).await.context(schema.to_owned())?;
        workspace.bound.lock().insert(schema.into());
        for kind in [WORKSPACE, IDENTITY_PROVIDER] {
            if crds.iter().any(|crd| crd["spec"]["names"]["kind"] == kind.kind) {
                self.watch(workspace, kind);
            }
        }
        Ok(())
    }

    fn crds_where(&self, wanted: impl Fn(&str) -> bool) -> Vec<Value> {
        let is_wanted = |crd: &&Value| crd["spec"]["group"].as_str().is_some_and(&wanted);
        self.crds.iter().filter(is_wanted).cloned().collect()
    }

    fn watch(&self, workspace: &Workspace, kind: Kind) {
        workspace.watches.lock().spawn(signal(&workspace.plane.admin, kind, &self.changed));
    }
}

/// Fires `changed` on every event of a kind.
pub fn signal(
    cluster: &Cluster,
    kind: Kind,
    changed: &Arc<Notify>,
) -> impl Future<Output = ()> + use<> {
    let changed = changed.clone();
    events(cluster, kind).for_each(move |_| {
        changed.notify_one();
        std::future::ready(())
    })
}

/// The path and name in a reference. Without a path it means the workspace that it stands in.
pub fn referenced<'a>(reference: &'a Value, here: &'a str) -> (&'a str, &'a str) {
    let path = reference["path"].as_str().filter(|path| !path.is_empty()).unwrap_or(here);
    (path, reference["name"].as_str().unwrap_or_default())
}

/// The path and name of a Workspace object's type.
pub fn type_of(workspace: &Value) -> (&str, &str) {
    match referenced(&workspace["spec"]["type"], ROOT) {
        (path, "") => (path, "universal"),
        given => given,
    }
}
