//! Stand-ins for what runs around kcp: cert-manager, kcp's operator and security-operator.

use anyhow::Result;
use serde_json::{Value, json};

use super::controllers::{condition, report};
use super::kinds::{CERTIFICATE, FRONT_PROXY, IDENTITY_PROVIDER, ROOT_SHARD, object};
use super::tree::Tree;
use super::{NAMESPACE, SYSTEM_WORKSPACE};
use crate::Cluster;
use crate::cluster::{items, text};
use crate::control_plane::pki::Authority;
use crate::kinds::{self, POD, SECRET};

/// The Secrets that the charts of the platform's services have cert-manager make.
const CHART_CERTIFICATES: [&str; 4] = [
    "root-ca",
    "account-operator-webhook-server-cert",
    "security-operator-ca-secret",
    "domain-certificate",
];

pub const ADMINS: &str = "system:kcp:admin";

const POD_NAMES: [&str; 2] = ["root-kcp-0", "root-kcp-1"];

/// Creates what the platform's releases would install.
pub async fn install(cluster: &Cluster, authority: &Authority, kubeconfig: &str) -> Result<()> {
    let admin = authority.issue("admin", ADMINS)?;
    let ca = authority.certificate();
    let client = json!({"ca.crt": ca, "tls.crt": admin.certificate, "tls.key": admin.key});
    let issuer = json!({"name": "self-signed"});
    let shard = json!({
        "cache": {},
        "certificates": {"issuerRef": issuer},
        "etcd": {"endpoints": ["https://etcd.example.com"]},
        "external": {"hostname": "kcp.example.com", "port": 443},
    });
    let mut objects = vec![
        object(kinds::NAMESPACE, "", NAMESPACE, Value::Null),
        secret(NAMESPACE, "kcp-cluster-admin-client-cert", client),
        secret(NAMESPACE, "kubeconfig-kcp-admin", json!({"kubeconfig": kubeconfig})),
        object(ROOT_SHARD, NAMESPACE, "root", shard),
        object(
            FRONT_PROXY,
            NAMESPACE,
            "frontproxy",
            json!({"rootShard": {"ref": {"name": "root"}}}),
        ),
    ];
    objects.extend(CHART_CERTIFICATES.map(|name| {
        object(CERTIFICATE, NAMESPACE, name, json!({"secretName": name, "issuerRef": issuer}))
    }));
    for object in &objects {
        cluster.apply_object(object).await?;
    }
    Ok(())
}

pub async fn step(cluster: &Cluster, tree: &Tree) -> Result<()> {
    let secrets = cluster.list(SECRET, NAMESPACE).await?;
    let exists = |name: &str| secrets.iter().any(|secret| secret["metadata"]["name"] == name);
    for certificate in cluster.list(CERTIFICATE, NAMESPACE).await? {
        let name = text(&certificate, "/spec/secretName");
        if !exists(name) {
            issue(cluster, name).await?;
        }
    }
    // kcp cannot start without its webhook's configuration, nor security-operator without its
    // kubeconfig. An operator that waits for either too early hangs here as it would for real.
    if exists("kcp-webhook-secret") {
        run_kcp(cluster).await?;
    }
    if exists("security-operator-kubeconfig") {
        register_clients(tree).await?;
    }
    Ok(())
}

/// Fills a certificate's Secret from a new CA, and returns that CA.
pub async fn issue(cluster: &Cluster, name: &str) -> Result<String> {
    let authority = Authority::new(name)?;
    let (ca, leaf) = (authority.certificate(), authority.issue(name, "servers")?);
    let data = json!({"ca.crt": ca, "tls.crt": leaf.certificate, "tls.key": leaf.key});
    cluster.apply_object(&secret(NAMESPACE, name, data)).await?;
    Ok(ca)
}

async fn run_kcp(cluster: &Cluster) -> Result<()> {
    for name in POD_NAMES {
        if cluster.find(POD, NAMESPACE, name).await?.is_none() {
            let spec =
                json!({"containers": [{"name": "kcp", "image": "registry.example.com/kcp"}]});
            let mut pod = object(POD, NAMESPACE, name, spec);
            pod["metadata"]["labels"] = json!({"app.kubernetes.io/name": "kcp"});
            cluster.apply_object(&pod).await?;
        }
    }
    for kind in [ROOT_SHARD, FRONT_PROXY] {
        for part in cluster.list(kind, NAMESPACE).await? {
            if items(&part, "/status/conditions").is_empty() {
                report(cluster, kind, &part, json!({"conditions": [condition("Available", true)]}))
                    .await?;
            }
        }
    }
    Ok(())
}

async fn register_clients(tree: &Tree) -> Result<()> {
    let provider = tree.read(SYSTEM_WORKSPACE, IDENTITY_PROVIDER, "welcome").await?;
    let Some((provider, workspace)) = provider.zip(tree.find(SYSTEM_WORKSPACE)) else {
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
    report(&workspace.plane.admin, IDENTITY_PROVIDER, &provider, json!({"managedClients": clients}))
        .await
}

fn secret(namespace: &str, name: &str, data: Value) -> Value {
    let mut secret = object(SECRET, namespace, name, Value::Null);
    secret["stringData"] = data;
    secret
}
