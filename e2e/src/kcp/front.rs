//! The front proxy: TLS, and one path for each workspace.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{Request, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::Value;
use tokio::sync::watch;

use super::admission::objection;
use super::tree::{Tree, Workspace};
use crate::cluster::text;
use crate::control_plane::pki::Authority;
use crate::http::{Access, Body, Reply, Server, Target, forward, refuse, respond, serve};

/// How kcp can be away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// Every connection is closed at once.
    Down,
    /// Connections stay open, and nothing is sent on them.
    Silent,
}

/// How some requests can go wrong.
#[derive(Clone, Copy, Debug)]
pub enum Trouble {
    /// They take this much longer.
    Slow(Duration),
    /// They get 404, as from a shard that is starting.
    NotFound,
}

pub struct Front {
    pub tree: Arc<Tree>,
    pub outage: watch::Sender<Option<Outage>>,
    pub token_life: Mutex<Option<Duration>>,
    /// Requests whose URL has this text, and what happens to them.
    pub trouble: Mutex<Option<(String, Trouble)>>,
    /// The writes that never reached an API server.
    pub refused: Mutex<Vec<String>>,
}

impl Front {
    pub fn new(tree: Arc<Tree>) -> Arc<Self> {
        let (outage, token_life, trouble, refused) = Default::default();
        Arc::new(Self { tree, outage, token_life, trouble, refused })
    }

    pub async fn listen(self: Arc<Self>, authority: &Authority) -> Result<Server> {
        let acceptor = authority.acceptor()?;
        Server::accept(move |stream| {
            let (front, handshake) = (self.clone(), acceptor.accept(stream));
            async move {
                let mut outage = front.outage.subscribe();
                let connection = async {
                    let Ok(stream) = handshake.await else { return };
                    let is_admin = stream.get_ref().1.peer_certificates().is_some();
                    serve(stream, |request| front.handle(request, is_admin)).await;
                };
                let mut connection = std::pin::pin!(connection);
                tokio::select! {
                    biased;
                    _ = outage.wait_for(Option::is_some) => {}
                    () = &mut connection => return,
                }
                let _ = outage.wait_for(|outage| *outage != Some(Outage::Silent)).await;
            }
        })
        .await
    }

    async fn handle(&self, mut request: Request<Vec<u8>>, is_admin: bool) -> Reply {
        let url = request.uri().to_string();
        let trouble = self.trouble.lock().clone().filter(|(part, _)| url.contains(part));
        match trouble {
            Some((_, Trouble::Slow(delay))) => tokio::time::sleep(delay).await,
            Some((_, Trouble::NotFound)) => return Ok(refuse(404, "not found")),
            None => {}
        }
        let Some((path, rest)) = url.strip_prefix("/clusters/").and_then(|it| it.split_once('/'))
        else {
            return Ok(refuse(404, "the stand-in serves only /clusters/<workspace>/"));
        };
        *request.uri_mut() = format!("/{rest}").parse()?;
        let target = Target::of(&request);
        let forbid = |why: &str| {
            if target.access == Access::Write {
                self.refused.lock().push(format!("{url}: {why}"));
            }
            Ok(refuse(403, why))
        };
        let Some(workspace) = self.tree.find(&path.replace("%3A", ":")) else {
            return forbid("workspace access not permitted");
        };
        if *workspace.unavailable.lock() {
            return Ok(respond(503, "workspace is unavailable"));
        }
        if is_admin {
            let bearer = format!("Bearer {}", workspace.plane.operator_token);
            request.headers_mut().insert(AUTHORIZATION, bearer.parse()?);
        }
        if let Some(why) = objection(&self.tree, &workspace, &request).await? {
            return forbid(&why);
        }
        let response = forward(&workspace.upstream, request).await?;
        let token_life = *self.token_life.lock();
        match token_life {
            Some(life) if target.subresource == "token" && response.status().is_success() => {
                shorten_token(response, &workspace, life).await
            }
            _ => Ok(response),
        }
    }
}

/// The API server grants ten minutes at least, so the token is signed again with an earlier end.
async fn shorten_token(response: Response<Body>, workspace: &Workspace, life: Duration) -> Reply {
    let (mut head, body) = response.into_parts();
    let mut answer: Value = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    let mut parts = text(&answer, "/status/token").split('.');
    let (header, claims) = parts.next().zip(parts.next()).context("no token")?;
    let mut claims: Value = serde_json::from_slice(&BASE64.decode(claims)?)?;
    claims["exp"] = (claims["iat"].as_u64().context("no iat")? + life.as_secs()).into();
    let signed = format!("{header}.{}", BASE64.encode(claims.to_string()));

    let (random, key) = (SystemRandom::new(), workspace.plane.signing_key.serialize_der());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random);
    let signature = key.ok().and_then(|key| key.sign(&random, signed.as_bytes()).ok());
    let signature = signature.ok_or_else(|| anyhow!("cannot sign the token"))?;
    answer["status"]["token"] = format!("{signed}.{}", BASE64.encode(signature)).into();
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(head, respond(200, answer.to_string()).into_body()))
}
