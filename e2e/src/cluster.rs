//! Reading and writing objects as plain JSON, the way a user would.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::Method;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kinds::{Kind, SERVICE_ACCOUNT};

const JSON: &str = "application/json";

/// Reads the documents of a YAML text, less the empty ones.
pub fn parse_yaml(text: &str) -> Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// The string at a JSON pointer, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the list at a JSON pointer, or none.
pub(crate) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// One user's view of an API server. An empty namespace means none, or all of them in a list.
#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    manager: String,
    discovered: Arc<Mutex<HashMap<(String, String), Served>>>,
}

#[derive(Clone)]
struct Served {
    plural: String,
    namespaced: bool,
}

impl Cluster {
    /// Connects with a kubeconfig, given as YAML or JSON.
    pub async fn connect(kubeconfig: &str) -> Result<Self> {
        let kubeconfig = kube::config::Kubeconfig::from_yaml(kubeconfig)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.proxy_url = None;
        let client = platform_mesh_subroutines::runtime::cluster::connect(config)?;
        Ok(Self { client, manager: "user".into(), discovered: Arc::default() })
    }

    /// The same user, writing under another field manager than `user`.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    /// The client underneath.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Applies each document of a YAML text, in order.
    pub async fn apply(&self, yaml: &str) -> Result<()> {
        for object in parse_yaml(yaml)? {
            self.apply_object(&object).await?;
        }
        Ok(())
    }

    /// Sends a forced server-side apply, and returns the stored object.
    pub async fn apply_object(&self, object: &Value) -> Result<Value> {
        let url =
            format!("{}?force=true&fieldManager={}", self.url_of(object).await?, self.manager);
        self.send(Method::PATCH, &url, "application/apply-patch+yaml", object).await
    }

    /// Creates an object, as `kubectl create` and Velero do.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let url = self.url_of(object).await?;
        let (collection, _) = url.rsplit_once('/').context("it has no name")?;
        self.write(Method::POST, collection, JSON, object).await
    }

    /// Replaces an object that was read before. Unlike a patch, this can store nulls.
    pub async fn replace(&self, object: &Value) -> Result<Value> {
        self.write(Method::PUT, &self.url_of(object).await?, JSON, object).await
    }

    /// Reads an object that must exist.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Value> {
        self.get_path(&url(kind, namespace, name)).await
    }

    /// Reads an object that may be absent.
    pub async fn find(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Value>> {
        match self.get(kind, namespace, name).await {
            Err(error) if Self::refusal(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Lists objects, sorted by namespace and name.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
        let mut list = self.get(kind, namespace, "").await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Sends a merge patch, and returns the stored object.
    pub async fn patch(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        patch: Value,
    ) -> Result<Value> {
        let url = url(kind, namespace, name);
        self.write(Method::PATCH, &url, "application/merge-patch+json", &patch).await
    }

    /// Like [`Self::patch`], for an object that was read before.
    pub async fn patch_object(&self, object: &Value, patch: Value) -> Result<Value> {
        self.write(
            Method::PATCH,
            &self.url_of(object).await?,
            "application/merge-patch+json",
            &patch,
        )
        .await
    }

    /// Merges `status` into an object's status subresource.
    pub async fn patch_status(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        status: Value,
    ) -> Result<Value> {
        self.patch(kind, namespace, &format!("{name}/status"), json!({"status": status})).await
    }

    /// Sends a JSON patch: a list of operations.
    pub async fn json_patch(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
        operations: Value,
    ) -> Result<Value> {
        let url = url(kind, namespace, name);
        self.write(Method::PATCH, &url, "application/json-patch+json", &operations).await
    }

    /// Deletes an object, without waiting for its finalizers.
    pub async fn delete(&self, kind: Kind, namespace: &str, name: &str) -> Result<()> {
        self.send(Method::DELETE, &url(kind, namespace, name), JSON, &Value::Null).await.map(drop)
    }

    /// Requests a token for a ServiceAccount.
    pub async fn service_account_token(&self, namespace: &str, name: &str) -> Result<String> {
        let url = format!("{}/token", url(SERVICE_ACCOUNT, namespace, name));
        let answer = self.post(&url, &json!({"spec": {}})).await?;
        Ok(text(&answer, "/status/token").into())
    }

    /// Reads any path that answers with JSON.
    pub async fn get_path(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    /// Posts JSON to any path.
    pub(crate) async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, JSON, body).await
    }

    /// The HTTP status with which the server refused a request, if that is what the error is.
    pub fn refusal(error: &anyhow::Error) -> Option<u16> {
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    async fn write(&self, method: Method, url: &str, type_: &str, body: &Value) -> Result<Value> {
        self.send(method, &format!("{url}?fieldManager={}", self.manager), type_, body).await
    }

    async fn send(&self, method: Method, url: &str, type_: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request = http::Request::builder().method(&method).uri(url).header(CONTENT_TYPE, type_);
        self.client.request(request.body(body)?).await.with_context(|| format!("{method} {url}"))
    }

    async fn url_of(&self, object: &Value) -> Result<String> {
        let api_version = text(object, "/apiVersion");
        let served = self.discover(api_version, text(object, "/kind")).await?;
        let namespace = match text(object, "/metadata/namespace") {
            _ if !served.namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        Ok(join(api_version, namespace, &served.plural, text(object, "/metadata/name")))
    }

    async fn discover(&self, api_version: &str, kind: &str) -> Result<Served> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(served) = self.discovered.lock().get(&key) {
            return Ok(served.clone());
        }
        let list = self.get_path(&join(api_version, "", "", "")).await?;
        let mut resources = items(&list, "/resources").iter();
        let found = resources.find(|it| it["kind"] == kind && !text(it, "/name").contains('/'));
        let found = found.with_context(|| format!("{api_version} has no kind {kind:?}"))?;
        let served =
            Served { plural: text(found, "/name").into(), namespaced: found["namespaced"] == true };
        self.discovered.lock().insert(key, served.clone());
        Ok(served)
    }
}

fn url(kind: Kind, namespace: &str, name: &str) -> String {
    join(kind.api_version, namespace, kind.plural, name)
}

fn join(api_version: &str, namespace: &str, plural: &str, name: &str) -> String {
    let root = if api_version.contains('/') { "/apis" } else { "/api" };
    let scope = if namespace.is_empty() { "" } else { "namespaces" };
    let parts = [root, api_version, scope, namespace, plural, name];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
