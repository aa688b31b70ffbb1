//! A mutating admission webhook for HelmReleases, on loopback.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use serde_json::{Value, json};

use crate::control_plane::pki::Authority;
use crate::http::{Server, respond, serve};
use crate::kinds::{HELM_RELEASE, Kind};
use crate::{Cluster, eventually};

const CONFIGURATION: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
const NAME: &str = "webhook.example.com";

/// Changes every HelmRelease that is written.
pub struct Webhook {
    _server: Server,
}

impl Webhook {
    /// `mutate` gives the JSON patch for a release. Returns once the API server calls it.
    pub async fn install(cluster: &Cluster, mutate: fn(&Value) -> Vec<Value>) -> Result<Self> {
        let authority = Authority::new("webhook")?;
        let acceptor = authority.acceptor()?;
        let server = Server::accept(move |stream| {
            let handshake = acceptor.accept(stream);
            async move {
                if let Ok(stream) = handshake.await {
                    serve(
                        stream,
                        |request| async move { Ok(respond(200, review(&request, mutate)?)) },
                    )
                    .await;
                }
            }
        })
        .await?;
        let webhook = json!({
            "name": NAME,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {
                "url": format!("https://{}", server.address),
                "caBundle": BASE64_STANDARD.encode(authority.certificate()),
            },
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["helmreleases"]}],
        });
        cluster
            .apply_object(&object(
                CONFIGURATION,
                json!({"name": NAME}),
                "webhooks",
                json!([webhook]),
            ))
            .await?;

        let probe =
            object(HELM_RELEASE, json!({"name": NAME, "namespace": "default"}), "spec", json!({}));
        eventually("the webhook is called", || async {
            let stored = cluster.apply_object(&probe).await?;
            cluster.delete(HELM_RELEASE, "default", NAME).await?;
            ensure!(stored["spec"] != probe["spec"], "it changed nothing");
            Ok(())
        })
        .await?;
        Ok(Self { _server: server })
    }

    /// Takes it out of the API server. It still answers calls that are under way.
    pub async fn remove(&self, cluster: &Cluster) -> Result<()> {
        cluster.delete(CONFIGURATION, "", NAME).await
    }
}

fn object(kind: Kind, metadata: Value, field: &str, content: Value) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, field: content})
}

fn review(request: &Request<Vec<u8>>, mutate: fn(&Value) -> Vec<Value>) -> Result<String> {
    let review: Value = serde_json::from_slice(request.body())?;
    let release = &review["request"]["object"];
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    if release.is_object() {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(Value::from(mutate(release)).to_string()).into();
    }
    Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
}
