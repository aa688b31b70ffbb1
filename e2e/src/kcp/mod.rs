//! A stand-in for kcp: one real API server for each workspace, behind a proxy that has kcp's
//! paths and refusals, with a loop that plays its controllers.
//!
//! It has no virtual workspaces, no custom initializers and no admission webhooks.

mod admission;
mod controllers;
mod conversion;
mod front;
pub mod kinds;
mod surroundings;
mod tree;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::task::JoinSet;

use self::front::Front;
pub use self::front::{Outage, Trouble};
use self::tree::{ROOT, Tree, signal};
use crate::control_plane::pki::{Authority, Login, kubeconfig};
use crate::http::Server;
use crate::kinds::{POD, SECRET};
use crate::{Cluster, Crds, Mark, Platform};

/// The namespace in which kcp runs.
pub const NAMESPACE: &str = "platform-mesh-system";

/// The workspace of the platform's own exports.
pub const SYSTEM_WORKSPACE: &str = "root:platform-mesh-system";

/// How long the controllers take to react.
const DELAY: Duration = Duration::from_millis(200);

/// kcp, and the stand-ins for cert-manager, kcp's operator and security-operator.
pub struct Kcp {
    tasks: JoinSet<()>,
    front: Arc<Front>,
    server: Server,
    _conversion: Server,
    authority: Authority,
    runtime: Cluster,
    crds: Crds,
}

impl Kcp {
    /// Starts a kcp that has only `root`. The platform sees nothing of it before [`Self::install`].
    pub async fn start(platform: &Platform, crds: Crds) -> Result<Self> {
        let authority = Authority::new("kcp")?;
        let mut own_crds = kinds::inside_kcp(crds)?;
        let conversion = conversion::start(&authority, &mut own_crds).await?;
        let tree = Arc::new(Tree::new(own_crds));
        let root = tree.add(&platform.plane, ROOT, (ROOT.into(), ROOT.into())).await?;
        controllers::seed(&tree, &root).await?;
        let front = Front::new(tree);
        let server = front.clone().listen(&authority).await?;
        let runtime = platform.as_manager("kcp-stand-in");
        Ok(Self {
            tasks: JoinSet::new(),
            front,
            server,
            _conversion: conversion,
            authority,
            runtime,
            crds,
        })
    }

    /// Puts on the platform what the releases of cert-manager and kcp would, and starts the
    /// controllers.
    pub async fn install(&mut self) -> Result<()> {
        let (runtime, tree) = (self.runtime.clone(), self.front.tree.clone());
        runtime.install_crds(&kinds::around_kcp(self.crds)?).await?;
        surroundings::install(&runtime, &self.authority, &self.kubeconfig(ROOT)?).await?;
        for kind in [SECRET, POD, kinds::CERTIFICATE] {
            self.tasks.spawn(signal(&runtime, kind, &tree.changed));
        }
        self.tasks.spawn(async move {
            loop {
                tree.changed.notified().await;
                tokio::time::sleep(DELAY).await;
                let around = surroundings::step(&runtime, &tree).await;
                if let Err(error) = controllers::step(&tree).await.and(around) {
                    eprintln!("The kcp stand-in tries again: {error:#}");
                    tree.changed.notify_one();
                }
            }
        });
        Ok(())
    }

    /// The front proxy's URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.server.address)
    }

    /// The CA of the front proxy, as PEM.
    pub fn ca(&self) -> String {
        self.authority.certificate()
    }

    /// The text of a kubeconfig for kcp's admin in a workspace, through the proxy.
    pub fn kubeconfig(&self, path: &str) -> Result<String> {
        let admin = self.authority.issue("admin", surroundings::ADMINS)?;
        Ok(kubeconfig(
            &format!("{}/clusters/{path}", self.url()),
            &self.ca(),
            Login::Certificate(&admin),
        ))
    }

    /// The flags that switch the operator's kcp half on, with the manifests of `workspace_dir`.
    pub fn flags(&self, workspace_dir: &Path) -> [String; 6] {
        [
            format!("--kcp-url={}", self.url()),
            format!("--workspace-dir={}", workspace_dir.display()),
            "--subroutines-kcp-setup-enabled=true".into(),
            "--subroutines-provider-secret-enabled=true".into(),
            "--subroutines-feature-toggles-enabled=true".into(),
            "--subroutines-deployment-enable-istio=false".into(),
        ]
    }

    /// The admin's view of a workspace, past the proxy and its refusals.
    pub fn workspace(&self, path: &str) -> Result<Cluster> {
        Ok(self.find(path)?.plane.admin.clone())
    }

    /// Every write that reached a workspace's server, from their audit logs.
    pub async fn writes(&self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for workspace in self.front.tree.all() {
            let writes = workspace.plane.audit.writes_since(Mark::START).await?;
            all.extend(writes.iter().map(|write| format!("{}: {write:?}", workspace.path)));
        }
        Ok(all)
    }

    /// The writes that were refused as kcp would refuse them, with the reasons.
    pub fn refusals(&self) -> Vec<String> {
        self.front.refused.lock().clone()
    }

    /// Begins or ends an outage.
    pub fn set_outage(&self, outage: Option<Outage>) {
        self.front.outage.send_replace(outage);
    }

    /// Troubles the new requests whose URL has this text, or with `None` no longer any.
    pub fn set_trouble(&self, trouble: Option<(&str, Trouble)>) {
        *self.front.trouble.lock() = trouble.map(|(part, trouble)| (part.into(), trouble));
    }

    /// Puts a workspace in the phase `Unavailable`, or takes it out.
    pub fn set_unavailable(&self, path: &str, unavailable: bool) -> Result<()> {
        *self.find(path)?.unavailable.lock() = unavailable;
        self.front.tree.changed.notify_one();
        Ok(())
    }

    /// Makes new ServiceAccount tokens expire this soon.
    pub fn limit_token_life(&self, life: Option<Duration>) {
        *self.front.token_life.lock() = life;
    }

    /// Issues a certificate's Secret again from a new CA, and returns that CA as PEM.
    pub async fn rotate(&self, secret: &str) -> Result<String> {
        surroundings::issue(&self.runtime, secret).await
    }

    fn find(&self, path: &str) -> Result<Arc<tree::Workspace>> {
        self.front.tree.find(path).with_context(|| format!("there is no workspace {path}"))
    }
}
