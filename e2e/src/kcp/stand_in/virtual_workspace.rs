//! An APIExport's virtual workspace: its kinds and its claims, in every workspace that binds it.

use std::sync::Arc;

use anyhow::Result;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use serde_json::{Value, json};

use super::tokens::Bearer;
use super::tree::{Tree, Workspace};
use crate::cluster::{items, text};
use crate::http::{Access, Reply, Target, failure, refuse, respond_json};
use crate::kcp::kinds::API_EXPORT;

/// One export, as a URL names it.
pub struct Export {
    home: Arc<Workspace>,
    name: String,
}

impl Export {
    /// The export in `/services/apiexport/<workspace>/<export>/...`, and the rest of the URL.
    pub fn in_url<'a>(tree: &Tree, url: &'a str) -> Option<(Self, &'a str)> {
        let (home, rest) = url.strip_prefix("/services/apiexport/")?.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find('/')?);
        Some((Self { home: tree.find(home)?, name: name.into() }, rest))
    }

    /// Whether it has the resource, and a token's account may use it. The admin has no token.
    pub async fn allows(&self, target: &Target, bearer: Option<&Bearer>) -> Result<bool> {
        let home = &self.home.plane.admin;
        let export = home.get(API_EXPORT, "", &self.name).await?;
        let has =
            |list, key: &str| items(&export, list).iter().any(|it| it[key] == *target.resource);
        let is_discovery = target.resource.is_empty();
        let is_served = is_discovery
            || has("/spec/resources", "name")
            || has("/spec/permissionClaims", "resource");
        let Some(bearer) = bearer else { return Ok(is_served) };
        let verb = if target.access == Access::Write { "update" } else { "list" };
        let content = json!({
            "group": "apis.kcp.io", "resource": "apiexports", "subresource": "content",
            "name": self.name, "verb": verb,
        });
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": bearer.user, "resourceAttributes": content},
        });
        let request = Request::post("/apis/authorization.k8s.io/v1/subjectaccessreviews");
        let review: Value = home.client().request(request.body(review.to_string().into())?).await?;
        Ok(is_served && bearer.cluster == self.home.id && review["status"]["allowed"] == true)
    }

    pub fn is_bound_in(&self, workspace: &Workspace) -> bool {
        workspace.exports.lock().contains(&(self.home.path.clone(), self.name.clone()))
    }

    /// Answers a list or a watch of `/clusters/*`.
    pub async fn read_all(&self, tree: &Tree, request: Request<Vec<u8>>) -> Reply {
        let mut consumers_changed = tree.consumers.subscribe();
        let (url, mut consumers) = (request.uri().to_string(), tree.all());
        consumers.retain(|workspace| self.is_bound_in(workspace));
        match Target::of(&request).access {
            Access::Write => Ok(refuse(405, "a wildcard request cannot write")),
            Access::Read => list(&consumers, &url).await,
            Access::Watch => {
                let mut watches = Vec::new();
                for workspace in consumers {
                    watches.push(watch(&workspace, &url).await?);
                }
                // The servers share one etcd, but not one order of events. So a watch cannot be
                // resumed: it ends with 410 when one of its parts does, or the consumers change.
                let ended =
                    stream::once(async move { consumers_changed.changed().await.ok().and(None) });
                let events = stream::select(stream::select_all(watches), ended.boxed());
                let events = events
                    .take_while(|it| std::future::ready(it.is_some()))
                    .filter_map(std::future::ready);
                let expired =
                    json!({"type": "ERROR", "object": failure(410, "too old resource version")});
                // Clients rely on the type coming first.
                let line = |it: Value| {
                    format!("{{\"type\":{},\"object\":{}}}\n", it["type"], it["object"])
                };
                let lines = events
                    .chain(stream::iter([expired]))
                    .map(move |it| Ok(Frame::data(Bytes::from(line(it)))));
                Ok(Response::new(StreamBody::new(lines).boxed_unsync()))
            }
        }
    }
}

async fn list(consumers: &[Arc<Workspace>], url: &str) -> Reply {
    let (mut objects, mut versions) = (Vec::new(), Vec::new());
    for workspace in consumers {
        let list = workspace.plane.admin.get_path(url).await?;
        versions.push(text(&list, "/metadata/resourceVersion").parse::<u64>()?);
        objects.extend(items(&list, "/items").iter().map(|it| located(it.clone(), &workspace.id)));
    }
    let version = versions.into_iter().min().unwrap_or(1).to_string();
    Ok(respond_json(200, &json!({"metadata": {"resourceVersion": version}, "items": objects})))
}

/// The events of one workspace, and then `None`.
async fn watch(
    workspace: &Workspace,
    url: &str,
) -> Result<stream::BoxStream<'static, Option<Value>>> {
    let (id, request) = (workspace.id.clone(), Request::get(url).body(Vec::new())?);
    let lines = workspace.plane.admin.client().request_stream(request).await?.lines();
    let events = lines.map_ok(move |line| {
        let mut event: Value = serde_json::from_str(&line).ok()?;
        event["object"] = located(event["object"].take(), &id);
        Some(event)
    });
    Ok(events.map(|event| event.ok().flatten()).chain(stream::iter([None])).boxed())
}

fn located(mut object: Value, cluster: &str) -> Value {
    object["metadata"]["annotations"]["kcp.io/cluster"] = cluster.into();
    object
}
