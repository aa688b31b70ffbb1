//! The workspaces, each an API server of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::ControlPlane;
use crate::control_plane::random_hex;
use crate::kcp::kinds::{
    API_BINDING, API_EXPORT, ENDPOINT_SLICE, IDENTITY_PROVIDER, SCHEMA, WORKSPACE,
};
use crate::kinds::{Kind, SECRET};
use crate::stand_in::follow::signal;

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
    /// Is fired each time they have acted.
    pub stepped: OnceLock<Arc<Notify>>,
    /// Changes when a workspace binds an export, or goes.
    pub consumers: watch::Sender<()>,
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
    /// The path and name of each export that is bound here.
    pub exports: Mutex<BTreeSet<(String, String)>>,
    pub unavailable: Mutex<bool>,
    watches: Mutex<JoinSet<()>>,
}

impl Tree {
    pub fn new(crds: Vec<Value>) -> Self {
        let (workspaces, changed, stepped, consumers) = Default::default();
        Self { workspaces, crds, changed, stepped, consumers }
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
            exports: Mutex::default(),
            unavailable: Mutex::default(),
            watches: Mutex::default(),
        });
        for kind in [API_EXPORT, API_BINDING, SCHEMA, ENDPOINT_SLICE, SECRET] {
            self.watch(&workspace, kind);
        }
        self.workspaces.lock().insert(path.into(), workspace.clone());
        Ok(workspace)
    }

    /// Stops the servers of the workspaces in `parent`, and below, that are not among its `children`.
    pub fn retain(&self, parent: &str, children: &[&str]) {
        self.workspaces.lock().retain(|path, workspace| {
            let inside = path.strip_prefix(parent).and_then(|it| it.strip_prefix(':'));
            let stays =
                inside.and_then(|it| it.split(':').next()).is_none_or(|it| children.contains(&it));
            if !stays {
                workspace.plane.stop();
                self.consumers.send_replace(());
            }
            stays
        });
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
