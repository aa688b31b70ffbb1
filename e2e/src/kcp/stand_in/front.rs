//! The front proxy: TLS, and one path for each workspace.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http::Request;
use http::header::{AUTHORIZATION, USER_AGENT};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::admission::objection;
use super::tokens::{Bearer, Signer};
use super::tree::{Tree, Workspace};
use super::virtual_workspace::Export;
use crate::cluster::text;
use crate::control_plane::pki::Authority;
use crate::http::{Access, Reply, Server, Target, forward, refuse, respond, respond_json, serve};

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
    /// Their token gets 401, as from a front proxy that lacks kcp's key.
    NoTokens,
    /// If they write, they get 403, as from an admission whose cache lags.
    NotYetReady,
}

pub struct Front {
    pub tree: Arc<Tree>,
    pub outage: watch::Sender<Option<Outage>>,
    pub signer: Signer,
    /// Requests whose URL has this text, and what happens to them.
    pub trouble: Mutex<Option<(String, Trouble)>>,
    /// The writes that never reached an API server.
    pub refused: Mutex<Vec<String>>,
}

impl Front {
    pub fn new(tree: Arc<Tree>) -> Result<Arc<Self>> {
        let (outage, trouble, refused) = Default::default();
        Ok(Arc::new(Self { tree, outage, signer: Signer::new()?, trouble, refused }))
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
        let token = request.headers_mut().remove(AUTHORIZATION).filter(|_| !is_admin);
        let token = token.as_ref().and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let bearer = token.and_then(|token| self.signer.verify(token));
        let trouble = self.trouble.lock().clone().filter(|(part, _)| url.contains(part));
        match trouble.map(|(_, trouble)| trouble) {
            _ if !is_admin && bearer.is_none() => return Ok(refuse(401, "Unauthorized")),
            Some(Trouble::Slow(delay)) => tokio::time::sleep(delay).await,
            Some(Trouble::NotFound) => return Ok(refuse(404, "not found")),
            Some(Trouble::NoTokens) if !is_admin => return Ok(refuse(401, "Unauthorized")),
            Some(Trouble::NotYetReady) if request.method() != http::Method::GET => {
                return Ok(refuse(403, "not yet ready to handle request"));
            }
            _ => {}
        }
        let (export, inner) = match Export::in_url(&self.tree, &url) {
            Some((export, inner)) => (Some(export), inner),
            None => (None, url.as_str()),
        };
        let Some((path, rest)) = inner.strip_prefix("/clusters/").and_then(|it| it.split_once('/'))
        else {
            return Ok(refuse(404, "the stand-in serves only /clusters/<workspace>/"));
        };
        *request.uri_mut() = format!("/{rest}").parse()?;
        let target = Target::of(&request);
        let forbid = |why: &str| {
            if target.access == Access::Write && is_admin {
                self.refused.lock().push(format!("{url}: {why}"));
            }
            Ok(refuse(403, why))
        };
        match &export {
            Some(export) if !export.allows(&target, bearer.as_ref()).await? => {
                return forbid("access denied");
            }
            Some(export) if path == "*" => return export.read_all(&self.tree, request).await,
            _ => {}
        }
        let workspace =
            self.tree.find(&path.replace("%3A", ":")).filter(|workspace| match &export {
                Some(export) => export.is_bound_in(workspace),
                None => bearer.as_ref().is_none_or(|bearer| bearer.cluster == workspace.id),
            });
        let Some(workspace) = workspace else { return forbid("workspace access not permitted") };
        if *workspace.unavailable.lock() {
            return Ok(respond(503, "workspace is unavailable"));
        }
        if let Some(why) = objection(&self.tree, &workspace, &request).await? {
            return forbid(&why);
        }
        self.pass_on(request, &workspace, bearer, export.is_some()).await
    }

    /// Only the admin's requests come into the audit log.
    async fn pass_on(
        &self,
        mut request: Request<Vec<u8>>,
        workspace: &Workspace,
        bearer: Option<Bearer>,
        is_virtual: bool,
    ) -> Reply {
        let (target, path) = (Target::of(&request), request.uri().path().to_owned());
        if is_virtual {
            // kcp sends the request anew, so a write that names no field manager gets this one.
            request.headers_mut().insert(USER_AGENT, "kcp".parse()?);
        }
        let upstream = if let Some(Bearer { user, .. }) = bearer {
            if !is_virtual {
                request.headers_mut().insert("Impersonate-User", user.parse()?);
            }
            workspace.plane.admin.client()
        } else {
            let operator = format!("Bearer {}", workspace.plane.operator_token());
            request.headers_mut().insert(AUTHORIZATION, operator.parse()?);
            workspace.upstream.clone()
        };
        let response = forward(&upstream, request).await?;
        if let Some(group) = path.strip_prefix("/apis/").filter(|_| target.resource.is_empty())
            && response.status() == 404
        {
            // kcp lists no resources for a group that is not bound.
            let list = json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": group, "resources": []});
            return Ok(respond_json(200, &list));
        }
        if target.subresource != "token" || !response.status().is_success() {
            return Ok(response);
        }
        let mut answer: Value =
            serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?;
        answer["status"]["token"] =
            self.signer.reissue(text(&answer, "/status/token"), workspace)?.into();
        Ok(respond_json(201, &answer))
    }
}
