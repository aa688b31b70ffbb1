//! A real etcd and kube-apiserver on loopback.

mod audit;
mod etcd;
pub(crate) mod pki;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::json;

pub use self::audit::{Audit, Mark, Request};
use self::etcd::Etcd;
pub use self::pki::Credentials;
use self::pki::{Authority, Login};
use crate::kinds::CLUSTER_ROLE_BINDING;
use crate::{Cluster, Launch, Port, Process, Sandbox, Tool};

/// The operator's user. The ClusterRoleBinding of the same name makes it `cluster-admin`, and a
/// test may replace that binding.
pub const OPERATOR_USER: &str = "operator";

/// Each API that is served costs start-up time, and nothing here uses these.
const UNUSED_APIS: &str = "--runtime-config=autoscaling/v1=false,autoscaling/v2=false,\
    batch/v1=false,certificates.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false,\
    node.k8s.io/v1=false,resource.k8s.io/v1=false,storage.k8s.io/v1=false";

/// These wait for controllers that do not run here, or watch the APIs above.
const UNUSED_ADMISSION: &str = "--disable-admission-plugins=ServiceAccount,DefaultStorageClass,\
    PersistentVolumeClaimResize,RuntimeClass,ResourceQuota,LimitRanger,DefaultIngressClass,\
    Priority,StorageObjectInUseProtection,TaintNodesByCondition";

/// An API server with RBAC and an audit log. It has no controllers: nothing collects garbage,
/// and a deleted namespace stays.
pub struct ControlPlane {
    process: Mutex<Option<Process>>,
    flags: Vec<String>,
    port: Port,
    authority: Arc<Authority>,
    pub(crate) operator_token: String,
    etcd: Arc<Etcd>,
    /// The admin's view.
    pub admin: Cluster,
    /// The operator's requests.
    pub audit: Audit,
    /// Holds the files and processes, and takes more.
    pub sandbox: Arc<Sandbox>,
}

impl ControlPlane {
    /// Starts etcd and an API server.
    pub async fn start() -> Result<Self> {
        Self::with_flags(&[]).await
    }

    /// Like [`Self::start`], with the API that [`Jobs`](crate::Jobs) needs.
    pub async fn with_jobs() -> Result<Self> {
        Self::with_flags(&["--runtime-config=batch/v1=true"]).await
    }

    async fn with_flags(flags: &[&str]) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let etcd = Arc::new(Etcd::start(&sandbox).await?);
        Self::on(sandbox, etcd, Arc::new(Authority::new("local control plane")?), flags).await
    }

    /// Starts another, empty API server that shares this one's etcd and CA.
    pub async fn another(&self, flags: &[&str]) -> Result<Self> {
        Self::on(self.sandbox.clone(), self.etcd.clone(), self.authority.clone(), flags).await
    }

    async fn on(
        sandbox: Arc<Sandbox>,
        etcd: Arc<Etcd>,
        authority: Arc<Authority>,
        extra_flags: &[&str],
    ) -> Result<Self> {
        let port = Port::claim()?;
        let serving = authority.issue("kube-apiserver", "servers")?;
        let signing_key = pki::key()?;
        let operator_token = random_hex()?;
        let audit = Audit::in_file(sandbox.write("audit.log", "")?);

        let mut flags = vec![
            format!("--etcd-servers={}", etcd.url()),
            format!("--etcd-prefix=/{}", random_hex()?),
            format!("--secure-port={}", port.number()),
        ];
        flags.extend(audit.flags());
        for (flag, content) in [
            ("tls-cert-file", serving.certificate),
            ("tls-private-key-file", serving.key),
            ("client-ca-file", authority.certificate()),
            ("service-account-key-file", signing_key.public_key_pem()),
            ("service-account-signing-key-file", signing_key.serialize_pem()),
            ("token-auth-file", format!("{operator_token},{OPERATOR_USER},{OPERATOR_USER}\n")),
            ("audit-policy-file", audit::POLICY.into()),
        ] {
            flags.push(format!("--{flag}={}", sandbox.write(flag, content)?.display()));
        }
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            // On etcd 3.4 this feature fails every watch that starts at version 0.
            "--feature-gates=WatchList=false",
            UNUSED_APIS,
            UNUSED_ADMISSION,
        ];
        flags.extend(fixed.iter().chain(extra_flags).map(|&flag| flag.to_owned()));

        let admin = Cluster::connect(&admin_kubeconfig(&authority, &port)?).await?;
        let process = Mutex::default();
        let plane =
            Self { process, flags, port, authority, operator_token, etcd, admin, audit, sandbox };
        plane.resume().await?;
        plane.admin.apply_object(&cluster_admin_binding(OPERATOR_USER)).await?;
        Ok(plane)
    }

    /// Kills the API server. Its port and its data stay.
    pub fn stop(&self) {
        self.process.lock().take();
    }

    /// Starts the API server again, and waits until it is ready.
    pub async fn resume(&self) -> Result<()> {
        self.stop();
        let mut command = Tool::KubeApiserver.command().await?;
        // Collecting less often saves a good part of the start-up's CPU time.
        command.args(&self.flags).env("GOGC", "200");
        let process = self.sandbox.spawn("kube-apiserver", &mut command)?;
        let ready = || async {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            Ok(self.admin.client().request_text(request).await.map(drop)?)
        };
        process.wait_until("the API server is ready", ready).await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    /// Copies etcd's data during a short outage, and returns the copy.
    pub async fn snapshot(&self) -> Result<PathBuf> {
        self.stop();
        let snapshot = self.etcd.snapshot(&self.sandbox).await?;
        self.resume().await.map(|()| snapshot)
    }

    /// Takes etcd back to a snapshot, resource versions included, during a short outage.
    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        self.stop();
        self.etcd.run_on(&self.sandbox, snapshot).await?;
        self.resume().await
    }

    /// The API server's process id.
    pub fn pid(&self) -> Result<u32> {
        self.process.lock().as_ref().map(Process::pid).context("the API server is stopped")
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        format!("https://{}", self.port)
    }

    pub(crate) fn ca(&self) -> String {
        self.authority.certificate()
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
        pki::kubeconfig(server, &self.authority.certificate(), Login::Token(&self.operator_token))
    }

    /// A client without credentials, for passing on those of others.
    pub(crate) async fn upstream(&self) -> Result<kube::Client> {
        Ok(Cluster::connect(&self.login(Login::Anonymous)).await?.client())
    }

    fn kubeconfig_text(&self, credentials: Credentials<'_>) -> Result<String> {
        Ok(match credentials {
            Credentials::Admin => admin_kubeconfig(&self.authority, &self.port)?,
            Credentials::Operator => self.login(Login::Token(&self.operator_token)),
            Credentials::Token(token) => self.login(Login::Token(token)),
            Credentials::User(name) => {
                self.login(Login::Certificate(&self.authority.issue(name, "users")?))
            }
        })
    }

    fn login(&self, login: Login<'_>) -> String {
        pki::kubeconfig(&self.url(), &self.authority.certificate(), login)
    }
}

fn admin_kubeconfig(authority: &Authority, port: &Port) -> Result<String> {
    let admin = authority.issue("admin", "system:masters")?;
    let server = format!("https://{port}");
    Ok(pki::kubeconfig(&server, &authority.certificate(), Login::Certificate(&admin)))
}

fn cluster_admin_binding(user: &str) -> serde_json::Value {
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
