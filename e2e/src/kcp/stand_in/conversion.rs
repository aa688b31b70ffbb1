//! The webhook that converts APIExports between their two versions, as kcp does inside itself.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Request;
use serde_json::{Value, json};

use crate::cluster::{items, text};
use crate::control_plane::pki::Authority;
use crate::http::{Reply, Server, respond_json, serve};
use crate::kcp::kinds::API_EXPORT;

/// Starts the webhook, and points the APIExport's CRD among `crds` at it.
pub async fn start(authority: &Authority, crds: &mut [Value]) -> Result<Server> {
    let acceptor = authority.acceptor()?;
    let server = Server::accept(move |stream| {
        let handshake = acceptor.accept(stream);
        async {
            if let Ok(stream) = handshake.await {
                serve(stream, review).await;
            }
        }
    });
    let server = server.await?;
    let client = json!({
        "url": format!("https://{}/", server.address),
        "caBundle": BASE64_STANDARD.encode(authority.certificate()),
    });
    for crd in crds.iter_mut().filter(|crd| crd["spec"]["names"]["kind"] == API_EXPORT.kind) {
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    }
    Ok(server)
}

async fn review(request: Request<Vec<u8>>) -> Reply {
    let mut review: Value = serde_json::from_slice(request.body())?;
    let request = review["request"].take();
    let version = text(&request, "/desiredAPIVersion");
    let converted: Vec<_> =
        items(&request, "/objects").iter().map(|it| convert(it, version)).collect();
    review["response"] = json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": converted});
    Ok(respond_json(200, &review))
}

fn convert(export: &Value, version: &str) -> Value {
    let mut export = export.clone();
    export["apiVersion"] = version.into();
    let Some(spec) = export.get_mut("spec").and_then(Value::as_object_mut) else { return export };
    let upward = version == API_EXPORT.api_version;
    let (from, to) = match upward {
        true => ("latestResourceSchemas", "resources"),
        false => ("resources", "latestResourceSchemas"),
    };
    if let Some(entries) = spec.remove(from) {
        let entry = |it: &Value| if upward { resource(text(it, "")) } else { it["schema"].clone() };
        spec.insert(to.into(), items(&entries, "").iter().map(entry).collect());
    }
    let claims = spec.get_mut("permissionClaims").and_then(Value::as_array_mut);
    for claim in claims.into_iter().flatten().filter_map(Value::as_object_mut) {
        claim.retain(|key, value| key != "all" && key != "verbs" && *value != "");
        let (key, value) = if upward { ("verbs", json!(["*"])) } else { ("all", json!(true)) };
        claim.insert(key.into(), value);
    }
    export
}

fn resource(schema: &str) -> Value {
    let mut parts = schema.splitn(3, '.').skip(1);
    json!({"name": parts.next(), "group": parts.next(), "schema": schema, "storage": {"crd": {}}})
}
