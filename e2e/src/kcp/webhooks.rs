//! Stand-ins for the admission webhooks that the manifests register in kcp. They allow everything.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;

use crate::control_plane::pki::Authority;
use crate::http::{Reply, Server, respond_json, serve};

/// The Secret with each server's CA, and a word in the manifests that are for that server.
const SERVERS: [(&str, &str); 2] = [
    ("security-operator-ca-secret", "identityproviderconfiguration-validator"),
    ("account-operator-webhook-server-cert", ""),
];

pub struct Webhooks {
    /// In the order of [`SERVERS`].
    servers: Vec<Server>,
    /// By the name of the CA's Secret.
    acceptors: Arc<Mutex<HashMap<String, TlsAcceptor>>>,
}

impl Webhooks {
    pub async fn start() -> Result<Self> {
        let mut webhooks = Self { servers: Vec::new(), acceptors: Arc::default() };
        for (secret, _) in SERVERS {
            let acceptors = webhooks.acceptors.clone();
            let server = Server::accept(move |stream| {
                let handshake = acceptors.lock().get(secret).map(|it| it.accept(stream));
                async move {
                    if let Some(handshake) = handshake
                        && let Ok(stream) = handshake.await
                    {
                        serve(stream, allow).await;
                    }
                }
            });
            webhooks.servers.push(server.await?);
        }
        Ok(webhooks)
    }

    /// If that is the Secret of one of the servers, it now has a certificate of this CA.
    pub fn use_authority(&self, secret: &str, authority: &Authority) -> Result<()> {
        self.acceptors.lock().insert(secret.into(), authority.acceptor()?);
        Ok(())
    }

    /// Copies a folder, and changes each URL that kcp itself would call.
    pub fn copy_manifests(&self, from: &Path, to: &Path) -> Result<()> {
        if from.is_dir() {
            fs::create_dir(to)?;
            for entry in fs::read_dir(from)? {
                let name = entry?.file_name();
                self.copy_manifests(&from.join(&name), &to.join(&name))?;
            }
            return Ok(());
        }
        let text = fs::read_to_string(from)?;
        let kinds = ["ValidatingWebhook", "MutatingWebhook", "WorkspaceAuthentication"];
        let is_called = kinds.iter().any(|kind| text.contains(&format!("\nkind: {kind}")));
        let mut servers = SERVERS.iter().zip(&self.servers);
        let server = servers.find(|((_, word), _)| is_called && text.contains(word));
        let line = |line: &str| match (server, line.split_once(" url: ")) {
            (Some((_, server)), Some((start, _))) => {
                format!("{start} url: https://{}\n", server.address)
            }
            _ => format!("{line}\n"),
        };
        Ok(fs::write(to, text.lines().map(line).collect::<String>())?)
    }
}

async fn allow(request: Request<Vec<u8>>) -> Reply {
    let review: Value = serde_json::from_slice(request.body())?;
    let response = json!({"uid": review["request"]["uid"], "allowed": true});
    Ok(respond_json(
        200,
        &json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response}),
    ))
}
