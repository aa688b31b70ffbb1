//! One kube-apiserver with its etcd.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;

use super::audit::{self, Audit};
use super::etcd::Etcd;
use super::pki::{self, Authority, Login};
use super::{OPERATOR_USER, random_hex};
use crate::{Cluster, Port, Process, Sandbox, Tool};

/// Each API that is served costs start-up time, and nothing here uses these.
const UNUSED_APIS: &str = "--runtime-config=autoscaling/v1=false,autoscaling/v2=false,\
    certificates.k8s.io/v1=false,flowcontrol.apiserver.k8s.io/v1=false,\
    node.k8s.io/v1=false,resource.k8s.io/v1=false,storage.k8s.io/v1=false";

/// These wait for controllers that do not run here, or watch the APIs above.
const UNUSED_ADMISSION: &str = "--disable-admission-plugins=ServiceAccount,DefaultStorageClass,\
    PersistentVolumeClaimResize,RuntimeClass,ResourceQuota,LimitRanger,DefaultIngressClass,\
    Priority,StorageObjectInUseProtection,TaintNodesByCondition";

/// It holds no connection, so it can outlive the runtime of the test that has started it.
pub struct ApiServer {
    process: Mutex<Option<Process>>,
    flags: Vec<String>,
    port: Port,
    sandbox: Arc<Sandbox>,
    pub etcd: Etcd,
    pub authority: Authority,
    pub operator_token: String,
    pub audit: Audit,
}

impl ApiServer {
    pub async fn start(extra_flags: &[&str], crds: &[Value]) -> Result<Arc<Self>> {
        let (sandbox, port) = (Sandbox::new()?, Port::claim()?);
        let etcd = Etcd::start(&sandbox).await?;
        let authority = Authority::new("local control plane")?;
        let serving = authority.issue("kube-apiserver", "servers")?;
        let signing_key = pki::key()?;
        let operator_token = random_hex()?;
        let audit = Audit::in_file(sandbox.write("audit.log", "")?);

        let mut flags = vec![
            format!("--etcd-servers={}", etcd.url()),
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
        ];
        let for_its_use = if crate::node::is_confined() {
            crate::node::API_SERVER_FLAGS
        } else {
            [UNUSED_APIS, UNUSED_ADMISSION]
        };
        flags.extend(
            fixed.iter().chain(&for_its_use).chain(extra_flags).map(|&flag| flag.to_owned()),
        );

        let process = Mutex::default();
        let server = Self { process, flags, port, sandbox, etcd, authority, operator_token, audit };
        server.resume().await?;
        server.admin().await?.install_crds(crds).await?;
        Ok(Arc::new(server))
    }

    pub fn stop(&self) {
        self.process.lock().take();
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_ref().is_some_and(|process| process.ensure_running().is_ok())
    }

    pub async fn resume(&self) -> Result<()> {
        self.stop();
        let mut command = Tool::KubeApiserver.command().await?;
        // Collecting less often saves a good part of the start-up's CPU time.
        command.args(&self.flags).env("GOGC", "200");
        let process = self.sandbox.spawn("kube-apiserver", &mut command)?;
        let client = self.admin().await?.client();
        let ready = || async {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            Ok(client.request_text(request).await.map(drop)?)
        };
        process.wait_until("the API server is ready", ready).await?;
        *self.process.lock() = Some(process);
        Ok(())
    }

    pub async fn snapshot(&self) -> Result<PathBuf> {
        self.stop();
        let snapshot = self.etcd.snapshot(&self.sandbox).await?;
        self.resume().await.map(|()| snapshot)
    }

    pub async fn restore(&self, snapshot: &Path) -> Result<()> {
        self.stop();
        self.etcd.run_on(&self.sandbox, snapshot).await?;
        self.resume().await
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.port)
    }

    pub async fn admin(&self) -> Result<Cluster> {
        Cluster::connect(&self.admin_kubeconfig()?).await
    }

    pub fn admin_kubeconfig(&self) -> Result<String> {
        Ok(self.kubeconfig(Login::Certificate(&self.authority.issue("admin", "system:masters")?)))
    }

    pub fn kubeconfig(&self, login: Login<'_>) -> String {
        pki::kubeconfig(&self.url(), &self.authority.certificate(), login)
    }
}
