//! The certificate of kcp's authorization webhook, and the kubeconfig with which kcp calls it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Session;
use super::secret::Secret;
use crate::base::digest::Digest;
use crate::model::kcp::SYSTEM_NAMESPACE;
use crate::model::kcp::inventory::Restart;
use crate::model::kcp::kubeconfig::{self, Kubeconfig};
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::Scope;

/// The webhook runs with the other services, also where kcp has a namespace of its own.
const HOST: &str = "rebac-authz-webhook.platform-mesh-system.svc.cluster.local";
const ISSUER: &str = "rebac-authz-webhook-issuer";
const CERTIFICATE: &str = "rebac-authz-webhook-cert";
const KCP_PODS: &str = "app.kubernetes.io/name=kcp";

pub(crate) async fn configure(session: Session<'_>) -> Result<(), Blocked> {
    let (flags, applier, cluster) = (session.flags, session.applier, session.runtime);
    let certificate =
        json!({"secretName": CERTIFICATE, "issuerRef": {"name": ISSUER}, "dnsNames": [HOST]});
    for (kind, name, spec) in [
        (Kind::ISSUER, ISSUER, json!({"selfSigned": {}})),
        (Kind::CERTIFICATE, CERTIFICATE, certificate),
    ] {
        let object =
            DesiredObject::new(ObjectRef::new(kind, SYSTEM_NAMESPACE, name), json!({"spec": spec}));
        applier.apply(cluster, &object).await?;
    }

    let key = Key::new(&flags.namespace, &flags.webhook_secret_name);
    let ca = session.secret(SYSTEM_NAMESPACE, &flags.webhook_ca_secret_name).await;
    let ca = ca.and_then(|secret| secret.text("ca.crt"));
    let Some(secret) = session.find_secret(key.clone()).await? else {
        let mut config = Kubeconfig::webhook(&format!("https://{HOST}:9443/authz"));
        if let Ok(ca) = &ca {
            config = config.with_ca(ca);
        }
        let object = Secret::object(&key, &[(kubeconfig::KEY, &config.to_yaml())]);
        applier.create(cluster, &object, object.target(), object.digest()).await?;
        return ca.map(drop);
    };

    let (ca, config) = (ca?, secret.kubeconfig()?);
    if config.authorities().any(|trusted| trusted != ca) {
        // On record first, so that a crash after the write cannot lose the restart.
        session.record(|inventory| inventory.restart = Some(Restart::Due)).await?;
        let text = BASE64_STANDARD.encode(config.with_ca(&ca).to_yaml());
        let edit = |secret: &mut Value| secret["data"][kubeconfig::KEY] = text.as_str().into();
        applier
            .edit(cluster, &ObjectRef { kind: Kind::SECRET, key }, Digest::of(&text), &edit)
            .await?;
    }
    finish_restart(session).await
}

/// kcp reads the kubeconfig only when it starts. Its Pods are put on record before the first is
/// deleted, so that after a crash their successors are left alone.
async fn finish_restart(session: Session<'_>) -> Result<(), Blocked> {
    let Some(restart) = session.inventory().await?.restart else { return Ok(()) };
    let (applier, cluster) = (session.applier, session.runtime);
    let scope = Scope::labelled(Kind::POD, Some(&session.flags.namespace), KCP_PODS.into());
    let mut pods = applier.reader.list(cluster, scope, None).await?;
    pods.retain(|pod| !pod.deleting);
    match restart {
        Restart::Pods(uids) => pods.retain(|pod| uids.contains(&pod.uid)),
        Restart::Due => {
            let uids = pods.iter().map(|pod| pod.uid.clone()).collect();
            session.record(|inventory| inventory.restart = Some(Restart::Pods(uids))).await?;
        }
    }
    for pod in pods {
        applier.delete(cluster, Kind::POD, &pod).await?;
    }
    session.record(|inventory| inventory.restart = None).await.map(drop)
}
