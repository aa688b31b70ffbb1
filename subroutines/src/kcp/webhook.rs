//! The certificate of kcp's authorization webhook, and the kubeconfig with which kcp calls it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::secret::Secret;
use super::{Session, restart};
use crate::base::Digest;
use crate::model::kcp::SYSTEM_NAMESPACE;
use crate::model::kcp::inventory::Restart;
use crate::model::kcp::kubeconfig::{self, Kubeconfig};
use crate::object::{DesiredObject, Key, Kind, ObjectRef};
use crate::runtime::Blocked;

const SERVICE: &str = "rebac-authz-webhook";
/// The webhook runs with the other services, also where kcp has a namespace of its own.
const HOST: &str = "rebac-authz-webhook.platform-mesh-system.svc.cluster.local";
const ISSUER: &str = "rebac-authz-webhook-issuer";
const CERTIFICATE: &str = "rebac-authz-webhook-cert";
/// Ten years. The certificate is its own CA, so each renewal restarts kcp.
const CERTIFICATE_LIFE: &str = "87600h";

pub(crate) async fn configure(session: Session<'_>) -> Result<(), Blocked> {
    let (flags, applier, cluster) = (session.flags, session.applier, session.runtime);
    let key = Key::new(&flags.place.namespace, &flags.webhook_secret_name);
    let config =
        session.find_secret(key.clone()).await?.map(|found| found.kubeconfig()).transpose()?;
    let other = config
        .as_ref()
        .and_then(|config| service_of(config.current_server()))
        .filter(|service| service.name() != SERVICE);
    if other.is_none() {
        request_certificate(session).await?;
    }
    let ca = match other.filter(|_| flags.webhook_ca_secret_name == CERTIFICATE) {
        Some(service) => {
            let secret =
                session.secret(service.namespace(), &format!("{}-cert", service.name())).await;
            secret.map_err(|blocked| blocked.about("without --authorization-webhook-secret-ca-name, the webhook's CA is looked for by its name"))
        }
        None => session.secret(SYSTEM_NAMESPACE, &flags.webhook_ca_secret_name).await,
    };
    let ca = ca.and_then(|secret| secret.text("ca.crt"));
    let Some(config) = config else {
        let mut config = Kubeconfig::webhook(&format!("https://{HOST}:9443/authz"));
        if let Ok(ca) = &ca {
            config = config.with_ca(ca);
        }
        let object = Secret::object(&key, &[(kubeconfig::KEY, &config.to_yaml())]);
        applier.create(cluster, &object, object.target(), object.digest()).await?;
        return ca.map(drop);
    };

    let ca = ca?;
    if config.authorities().any(|trusted| trusted != ca) {
        // The restart is recorded first, so that a crash after the write cannot lose the restart.
        session.record(|inventory| inventory.restart = Some(Restart::Due)).await?;
        let text = BASE64_STANDARD.encode(config.with_ca(&ca).to_yaml());
        let edit = |secret: &mut Value| secret["data"][kubeconfig::KEY] = text.as_str().into();
        applier
            .edit(cluster, &ObjectRef { kind: Kind::SECRET, key }, Digest::of(&text), &edit)
            .await?;
    }
    restart::finish(session).await
}

/// A Certificate that exists is used as it is. Any change would reissue the certificate, and restart kcp.
async fn request_certificate(session: Session<'_>) -> Result<(), Blocked> {
    let (applier, cluster) = (session.applier, session.runtime);
    let certificate = ObjectRef::new(Kind::CERTIFICATE, SYSTEM_NAMESPACE, CERTIFICATE);
    if let Some(live) = applier.reader.get(cluster, &certificate).await?
        && live.decode_named::<Value>(&certificate)?["spec"]["issuerRef"]["name"] != ISSUER
    {
        return Ok(());
    }
    let spec = json!({
        "secretName": CERTIFICATE,
        "issuerRef": {"name": ISSUER},
        "dnsNames": [HOST],
        "duration": CERTIFICATE_LIFE,
    });
    let issuer = ObjectRef::new(Kind::ISSUER, SYSTEM_NAMESPACE, ISSUER);
    for (target, spec) in [(issuer, json!({"selfSigned": {}})), (certificate, spec)] {
        if applier.reader.get(cluster, &target).await?.is_none() {
            applier.apply(cluster, &DesiredObject::new(target, json!({"spec": spec}))).await?;
        }
    }
    Ok(())
}

/// The Service that a URL names, if it has the form `<name>.<namespace>.svc`.
fn service_of(url: &str) -> Option<Key> {
    let url: http::Uri = url.parse().ok()?;
    match url.host()?.split('.').collect::<Vec<_>>()[..] {
        [name, namespace, "svc", ..] => Some(Key::new(namespace, name)),
        _ => None,
    }
}
