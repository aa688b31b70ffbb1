//! A stand-in for kcp: one real API server for each workspace, behind a proxy that has kcp's
//! paths, refusals and tokens, with a loop that plays its controllers.
//!
//! It has no shards, no custom initializers and no admission webhooks.

mod admission;
mod controllers;
mod conversion;
mod front;
mod tokens;
mod tree;
mod virtual_workspace;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use self::front::Front;
pub use self::front::{Outage, Trouble};
use self::tree::{ROOT, Tree, Workspace};
use super::{DELAY, SYSTEM_WORKSPACE, kinds};
use crate::control_plane::pki::Authority;
use crate::http::Server;
use crate::{Cluster, ControlPlane, Crds, Mark};

/// The stand-in, with the faults that a test can give it.
pub struct StandIn {
    _controllers: JoinSet<()>,
    front: Arc<Front>,
    server: Server,
    _conversion: Server,
}

impl StandIn {
    pub(super) async fn start(
        plane: &ControlPlane,
        authority: &Authority,
        crds: Crds,
    ) -> Result<Self> {
        let mut own_crds = kinds::inside_kcp(crds)?;
        let conversion = conversion::start(authority, &mut own_crds).await?;
        let tree = Arc::new(Tree::new(own_crds));
        let root = tree.add(plane, ROOT, (ROOT.into(), ROOT.into())).await?;
        controllers::seed(&tree, &root).await?;
        let front = Front::new(tree.clone())?;
        let server = front.clone().listen(authority).await?;

        let (url, ca, shared) =
            (format!("https://{}", server.address), authority.certificate(), front.clone());
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                tree.changed.notified().await;
                tokio::time::sleep(DELAY).await;
                let filled = shared.signer.fill_secrets(&tree, &ca).await;
                if let Err(error) = controllers::step(&tree, &url).await.and(filled) {
                    eprintln!("The kcp stand-in tries again: {error:#}");
                    tree.changed.notify_one();
                }
                if let Some(stepped) = tree.stepped.get() {
                    stepped.notify_one();
                }
            }
        });
        Ok(Self { _controllers: task, front, server, _conversion: conversion })
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}", self.server.address)
    }

    /// Fires `changed` when anything changes. The function gives the workspace once it exists.
    pub(super) fn follow_system_workspace(
        &self,
        changed: &Arc<Notify>,
    ) -> impl Fn() -> Option<Cluster> + use<> {
        let tree = self.front.tree.clone();
        tree.stepped.get_or_init(|| changed.clone());
        move || Some(tree.find(SYSTEM_WORKSPACE)?.plane.admin.clone())
    }

    /// It goes past the proxy and its refusals.
    pub(super) fn workspace(&self, path: &str) -> Result<Cluster> {
        Ok(self.find(path)?.plane.admin.clone())
    }

    pub(super) async fn writes(&self) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for workspace in self.front.tree.all() {
            let writes = workspace.plane.audit.writes_since(Mark::START).await?;
            all.extend(writes.iter().map(|write| format!("{}: {write:?}", workspace.path)));
        }
        Ok(all)
    }

    pub(super) fn refusals(&self) -> Vec<String> {
        self.front.refused.lock().clone()
    }

    pub(super) fn set_outage(&self, outage: Option<Outage>) {
        self.front.outage.send_replace(outage);
    }

    pub(super) fn replace_signing_key(&self) -> Result<()> {
        self.front.signer.replace_key()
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
        *self.front.signer.life.lock() = life;
    }

    fn find(&self, path: &str) -> Result<Arc<Workspace>> {
        self.front.tree.find(path).with_context(|| format!("there is no workspace {path}"))
    }
}
