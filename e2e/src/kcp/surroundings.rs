//! Stand-ins for what runs around kcp: cert-manager, kcp's operator with its Pods, and
//! security-operator.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::Result;
use serde_json::{Value, json};

use super::kinds::{
    CERTIFICATE, FRONT_PROXY, IDENTITY_PROVIDER, ROOT_SHARD, condition, object, report,
};
use super::webhooks::Webhooks;
use super::{ADMINS, NAMESPACE};
use crate::cluster::{items, text};
use crate::control_plane::pki::Authority;
use crate::kinds::{self, POD, SECRET};
use crate::{Cluster, OPERATOR_USER};

/// The Secrets that the charts of the platform's services have cert-manager make.
const CHART_CERTIFICATES: [&str; 4] = [
    "root-ca",
    "account-operator-webhook-server-cert",
    "security-operator-ca-secret",
    "domain-certificate",
];

/// The label `app.kubernetes.io/component` of each of kcp's Deployments, which have one replica.
const COMPONENTS: [&str; 3] = ["rootshard", "shard", "front-proxy"];

pub struct Surroundings {
    /// The cluster that kcp runs on.
    pub cluster: Cluster,
    pub webhooks: Webhooks,
    pods_made: AtomicUsize,
    are_pods_held: AtomicBool,
}

impl Surroundings {
    pub async fn new(cluster: Cluster) -> Result<Self> {
        let (pods_made, are_pods_held) = Default::default();
        Ok(Self { cluster, webhooks: Webhooks::start().await?, pods_made, are_pods_held })
    }

    /// Creates what the platform's releases would install.
    pub async fn install(&self, authority: &Authority, kubeconfig: &str) -> Result<()> {
        let admin = authority.issue(OPERATOR_USER, ADMINS)?;
        let ca = authority.certificate();
        let client = json!({"ca.crt": ca, "tls.crt": admin.certificate, "tls.key": admin.key});
        let issuer = json!({"name": "self-signed"});
        let mut objects = Vec::from(kcp_objects());
        objects.push(secret("kcp-cluster-admin-client-cert", client));
        objects.extend(CHART_CERTIFICATES.map(|name| {
            object(CERTIFICATE, NAMESPACE, name, json!({"secretName": name, "issuerRef": issuer}))
        }));
        for object in &objects {
            self.cluster.apply_object(object).await?;
        }
        self.publish_admin_kubeconfig(kubeconfig).await
    }

    pub async fn publish_admin_kubeconfig(&self, kubeconfig: &str) -> Result<()> {
        let secret = secret("kubeconfig-kcp-admin", json!({"kubeconfig": kubeconfig}));
        self.cluster.apply_object(&secret).await.map(drop)
    }

    /// `system` is the platform's own workspace, which need not exist.
    pub async fn step(&self, system: Option<Cluster>) -> Result<()> {
        let secrets = self.cluster.list(SECRET, NAMESPACE).await?;
        let exists = |name: &str| secrets.iter().any(|secret| secret["metadata"]["name"] == name);
        for certificate in self.cluster.list(CERTIFICATE, NAMESPACE).await? {
            let name = text(&certificate, "/spec/secretName");
            if !exists(name) {
                self.issue(name).await?;
            }
        }
        // kcp cannot start without its webhook's configuration, nor security-operator without its
        // kubeconfig. An operator that waits for either too early hangs here as it would for real.
        if exists("kcp-webhook-secret") {
            self.run_kcp().await?;
        }
        if let Some(system) = system.filter(|_| exists("security-operator-kubeconfig")) {
            register_clients(&system).await?;
        }
        Ok(())
    }

    /// Fills a certificate's Secret from a new CA, and returns that CA.
    pub async fn issue(&self, name: &str) -> Result<String> {
        let authority = Authority::new(name)?;
        let (ca, leaf) = (authority.certificate(), authority.issue(name, "servers")?);
        let data = json!({"ca.crt": ca, "tls.crt": leaf.certificate, "tls.key": leaf.key});
        self.webhooks.use_authority(name, &authority)?;
        self.cluster.apply_object(&secret(name, data)).await?;
        Ok(ca)
    }

    pub async fn hold_pods(&self, are_held: bool) -> Result<()> {
        self.are_pods_held.store(are_held, SeqCst);
        self.report_pods().await
    }

    /// As for a ReplicaSet, a Pod's successor is there before the Pod is gone.
    async fn run_kcp(&self) -> Result<()> {
        let cluster = &self.cluster;
        self.report_pods().await?;
        let pods = cluster.list(POD, NAMESPACE).await?;
        let (ending, running): (Vec<_>, Vec<_>) =
            pods.iter().partition(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        for component in COMPONENTS {
            if !running.iter().any(|pod| component_of(pod) == component) {
                let name = format!("{component}-{}", self.pods_made.fetch_add(1, SeqCst));
                let containers = json!([{"name": "kcp", "image": "registry.example.com/kcp"}]);
                let mut pod = object(
                    POD,
                    NAMESPACE,
                    &name,
                    json!({"nodeName": "node", "containers": containers}),
                );
                pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "kcp", "app.kubernetes.io/component": component});
                cluster.apply_object(&pod).await?;
            }
        }
        for pod in ending {
            let at_once = format!("{}?gracePeriodSeconds=0", text(pod, "/metadata/name"));
            cluster.delete(POD, NAMESPACE, &at_once).await?;
        }
        for kind in [ROOT_SHARD, FRONT_PROXY] {
            for part in cluster.list(kind, NAMESPACE).await? {
                if items(&part, "/status/conditions").is_empty() {
                    report(
                        cluster,
                        kind,
                        &part,
                        json!({"conditions": [condition("Available", true)]}),
                    )
                    .await?;
                }
            }
        }
        Ok(())
    }

    async fn report_pods(&self) -> Result<()> {
        for pod in self.cluster.list(POD, NAMESPACE).await? {
            if COMPONENTS.contains(&component_of(&pod))
                && items(&pod, "/status/conditions").is_empty()
                && !self.are_pods_held.load(SeqCst)
            {
                report(&self.cluster, POD, &pod, json!({"conditions": [condition("Ready", true)]}))
                    .await?;
            }
        }
        Ok(())
    }
}

fn component_of(pod: &Value) -> &str {
    text(pod, "/metadata/labels/app.kubernetes.io~1component")
}

async fn register_clients(system: &Cluster) -> Result<()> {
    let Some(provider) = system.find(IDENTITY_PROVIDER, "", "welcome").await? else {
        return Ok(());
    };
    let mut clients = json!({});
    for client in items(&provider, "/spec/clients") {
        let name = text(client, "/clientName");
        clients[name] = json!({
            "clientId": format!("id-of-{name}"),
            "registrationClientUri": format!("https://idp.example.com/clients/{name}"),
            "secretRef": {"name": name, "namespace": "default"},
        });
    }
    report(system, IDENTITY_PROVIDER, &provider, json!({"managedClients": clients})).await
}

/// kcp's namespace, its RootShard and its FrontProxy.
pub fn kcp_objects() -> [Value; 3] {
    let shard = json!({
        "cache": {},
        "certificates": {"issuerRef": {"name": "self-signed"}},
        "etcd": {"endpoints": ["https://etcd.example.com"]},
        "external": {"hostname": "kcp.example.com", "port": 443},
    });
    let proxy = json!({"rootShard": {"ref": {"name": "root"}}});
    [
        object(kinds::NAMESPACE, "", NAMESPACE, Value::Null),
        object(ROOT_SHARD, NAMESPACE, "root", shard),
        object(FRONT_PROXY, NAMESPACE, "frontproxy", proxy),
    ]
}

pub fn secret(name: &str, data: Value) -> Value {
    let mut secret = object(SECRET, NAMESPACE, name, Value::Null);
    secret["stringData"] = data;
    secret
}
