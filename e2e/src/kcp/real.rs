//! The real kcp: one shard with its embedded etcd, and the flags that kcp-operator gives it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::json;

use super::ADMINS;
use super::kinds::{API_EXPORT, WORKSPACE_TYPE};
use crate::cluster::text;
use crate::control_plane::pki::{Authority, Login, kubeconfig};
use crate::real::controller;
use crate::{Audit, Cluster, Mark, OPERATOR_USER, Port, Process, Request, Sandbox};

pub struct RealKcp {
    process: Mutex<Option<Process>>,
    flags: Vec<String>,
    /// Its own, and those of its etcd.
    ports: [Port; 3],
    folder: PathBuf,
    root: Cluster,
    audit: Audit,
    sandbox: Arc<Sandbox>,
}

impl RealKcp {
    pub async fn start(sandbox: &Arc<Sandbox>, authority: &Authority) -> Result<Self> {
        let ports = [Port::claim()?, Port::claim()?, Port::claim()?];
        let (folder, url) = (sandbox.directory("kcp")?, format!("https://{}", ports[0]));
        let audit = Audit::in_file(sandbox.write("audit.log", "")?);
        let mut flags = vec![
            "--bind-address=127.0.0.1".to_owned(),
            format!("--secure-port={}", ports[0].number()),
            format!("--embedded-etcd-client-port={}", ports[1].number()),
            format!("--embedded-etcd-peer-port={}", ports[2].number()),
            format!("--root-directory={}", folder.display()),
            // A token then outlives its ServiceAccount, which a plain `kcp start` would hide.
            "--service-account-lookup=false".into(),
            "--feature-gates=CacheAPIs=true".into(),
        ];
        flags.extend(
            ["base", "external", "virtual-workspace"].map(|it| format!("--shard-{it}-url={url}")),
        );
        flags.extend(audit.flags());
        let serving = authority.issue("kcp", "servers")?;
        let rule = json!({"level": "Metadata", "users": [OPERATOR_USER]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        for (flag, content) in [
            ("tls-cert-file", serving.certificate),
            ("tls-private-key-file", serving.key),
            ("client-ca-file", authority.certificate()),
            ("root-ca-file", authority.certificate()),
            ("audit-policy-file", policy.to_string()),
        ] {
            flags.push(format!("--{flag}={}", sandbox.write(flag, content)?.display()));
        }
        let admin = authority.issue("admin", ADMINS)?;
        let root = kubeconfig(
            &format!("{url}/clusters/root"),
            &authority.certificate(),
            Login::Certificate(&admin),
        );
        let (root, sandbox) = (Cluster::connect(&root).await?, sandbox.clone());
        let kcp = Self { process: Mutex::default(), flags, ports, folder, root, audit, sandbox };
        kcp.resume().await?;
        Ok(kcp)
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.ports[0])
    }

    /// Kills it. Its ports and its data stay.
    pub fn stop(&self) {
        self.process.lock().take();
    }

    /// Starts it again, and waits until it has set up `root`.
    pub async fn resume(&self) -> Result<()> {
        self.stop();
        let mut command = controller("kcp", &self.folder)?;
        command.arg("start").args(&self.flags).env("UNSAFE_E2E_HACK_DISABLE_ETCD_FSYNC", "true");
        let process = self.sandbox.spawn("kcp", &mut command)?;
        let ready = || async {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            self.root.client().request_text(request).await?;
            let tenancy = self.root.get(API_EXPORT, "", "tenancy.kcp.io").await?;
            ensure!(!text(&tenancy, "/status/identityHash").is_empty(), "tenancy has no hash");
            self.root.get(WORKSPACE_TYPE, "", "universal").await.map(drop)
        };
        process.wait_until("kcp is ready", ready).await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// It makes a new one at its next start.
    pub fn discard_signing_key(&self) -> Result<()> {
        Ok(fs::remove_file(self.folder.join("sa.key"))?)
    }

    pub async fn writes(&self) -> Result<Vec<Request>> {
        self.audit.writes_since(Mark::START).await
    }
}
