//! A real etcd and kube-apiserver on loopback.

mod audit;
mod etcd;
pub(crate) mod pki;
mod pool;
mod server;

use anyhow::Context;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

pub use self::audit::{Audit, Mark, Request};
pub use self::pki::Credentials;
use self::pki::Login;
use self::server::ApiServer;
use crate::kinds::CLUSTER_ROLE_BINDING;
use crate::{Cluster, Launch, Sandbox};

/// The operator's user. The ClusterRoleBinding of the same name makes it `cluster-admin`, and a
/// test may replace that binding.
pub const OPERATOR_USER: &str = "operator";

/// An API server with RBAC and an audit log. It has no controllers: nothing collects garbage,
/// and a deleted namespace stays.
pub struct ControlPlane {
    server: Arc<ApiServer>,
    origin: Origin,
    /// The admin's view.
    pub admin: Cluster,
    /// The operator's requests.
    pub audit: Audit,
    /// Takes the files and processes that go with it.
    pub sandbox: Arc<Sandbox>,
}

#[derive(Clone, Copy)]
enum Origin {
    /// It may have served an earlier test.
    Pool,
    /// It ends with its `ControlPlane`.
    New,
}

impl ControlPlane {
    /// An empty control plane. Its servers may be those of a test that has ended.
    pub async fn start() -> Result<Self> {
        Self::with_crds(&[]).await
    }

    /// Like [`Self::start`], with these CRDs.
    pub(crate) async fn with_crds(crds: &[Value]) -> Result<Self> {
        Self::of(Origin::Pool, Sandbox::new()?, &[], crds).await
    }

    /// Starts servers that nothing else has used or will use, as a measurement needs them.
    pub async fn start_new() -> Result<Self> {
        Self::of(Origin::New, Sandbox::new()?, &[], &[]).await
    }

    /// Another, empty control plane that shares this one's sandbox.
    pub async fn another(&self, flags: &[&str]) -> Result<Self> {
        Self::of(self.origin, self.sandbox.clone(), flags, &[]).await
    }

    async fn of(
        origin: Origin,
        sandbox: Arc<Sandbox>,
        flags: &[&str],
        crds: &[Value],
    ) -> Result<Self> {
        let server = match origin {
            Origin::Pool => pool::take(flags, crds, &sandbox).await?,
            Origin::New => ApiServer::start(flags, crds).await?,
        };
        let (admin, audit) = (server.admin().await?, server.audit.clone());
        admin.apply_object(&cluster_admin_binding(OPERATOR_USER)).await?;
        Ok(Self { server, origin, admin, audit, sandbox })
    }

    /// Kills the API server. Its port and its data stay.
    pub fn stop(&self) {
        self.server.stop();
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn resume(&self) -> Result<()> {
        self.server.resume().await
    }

    /// Copies etcd's data during a short outage, and returns the copy.
    pub async fn snapshot(&self) -> Result<PathBuf> {
        self.server.snapshot().await
    }

    /// Takes etcd back to a snapshot, resource versions included, during a short outage.
    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        self.server.restore(snapshot).await
    }

    /// The bytes that all clients have put into etcd so far.
    pub async fn bytes_stored(&self) -> Result<f64> {
        let metrics = crate::http_get(&format!("{}/metrics", self.server.etcd.url())).await?;
        let total = metrics
            .lines()
            .find_map(|line| line.strip_prefix("etcd_debugging_mvcc_total_put_size_in_bytes "));
        Ok(total.context("etcd does not count its bytes")?.parse()?)
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    pub(crate) fn ca(&self) -> String {
        self.server.authority.certificate()
    }

    pub(crate) fn operator_token(&self) -> &str {
        &self.server.operator_token
    }

    /// Writes a kubeconfig, and returns its path.
    pub fn kubeconfig(&self, credentials: Credentials<'_>) -> Result<PathBuf> {
        self.sandbox.write("kubeconfig", self.kubeconfig_text(credentials)?)
    }

    /// Connects as someone else than the admin.
    pub async fn connect(&self, credentials: Credentials<'_>) -> Result<Cluster> {
        Cluster::connect(&self.kubeconfig_text(credentials)?).await
    }

    /// Prepares to start the operator on this server.
    pub fn operator(&self) -> Launch {
        Launch::new(self.sandbox.clone(), self.kubeconfig_via(&self.url()))
    }

    /// The operator's kubeconfig for a server that forwards to this one.
    pub(crate) fn kubeconfig_via(&self, server: &str) -> String {
        pki::kubeconfig(server, &self.ca(), Login::Token(self.operator_token()))
    }

    /// A client without credentials, for passing on those of others.
    pub(crate) async fn upstream(&self) -> Result<kube::Client> {
        Ok(Cluster::connect(&self.server.kubeconfig(Login::Anonymous)).await?.client())
    }

    fn kubeconfig_text(&self, credentials: Credentials<'_>) -> Result<String> {
        let server = &self.server;
        Ok(match credentials {
            Credentials::Admin => server.admin_kubeconfig()?,
            Credentials::Operator => server.kubeconfig(Login::Token(self.operator_token())),
            Credentials::Token(token) => server.kubeconfig(Login::Token(token)),
            Credentials::User(name) => {
                server.kubeconfig(Login::Certificate(&server.authority.issue(name, "users")?))
            }
        })
    }
}

fn cluster_admin_binding(user: &str) -> Value {
    let group = "rbac.authorization.k8s.io";
    json!({
        "apiVersion": CLUSTER_ROLE_BINDING.api_version,
        "kind": CLUSTER_ROLE_BINDING.kind,
        "metadata": {"name": user},
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"apiGroup": group, "kind": "User", "name": user}],
    })
}

/// 64 hex digits that no one can guess.
pub(crate) fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
