//! One API server.

use super::watch::Watch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList};
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use kube::api::{DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams};
use kube::core::{Request, Resource};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::response::{self, within};
use super::store::Store;
use super::stores::Stores;
use super::{CachePolicy, Failure, Fault, Scope};
use crate::base::{Digest, NAMESPACE, OBJECT_NAME};
use crate::object::{Kind, Live, ObjectRef};

const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// A cluster or kcp workspace, with the watches that someone reads on it.
pub struct Cluster {
    name: String,
    id: Digest,
    pub(super) client: watch::Receiver<Client>,
    pub(super) policy: &'static CachePolicy,
    pub(super) deadline: Duration,
    pub(super) stores: Arc<Stores>,
    discovered: Mutex<Vec<Kind>>,
    /// The value of `--watch-namespaces`, if given. No watch may then cover more than one namespace.
    pub(super) namespaces: OnceLock<Vec<String>>,
    /// The end of the latest `Retry-After`. Each watch has its own delay, since one kind can fail alone.
    busy_until: Mutex<Option<Instant>>,
}

impl Cluster {
    /// Messages call the cluster `name`. When the channel has a new client, every watch moves to that client.
    pub(crate) fn new(
        name: String,
        client: watch::Receiver<Client>,
        policy: &'static CachePolicy,
    ) -> Self {
        let (stores, discovered, namespaces, busy_until) = Default::default();
        let (id, deadline) = (Digest::of(&name), REQUEST_DEADLINE);
        Self { id, name, client, policy, deadline, stores, discovered, namespaces, busy_until }
    }

    /// A cluster for a command that makes single requests, and waits up to `deadline` for each request.
    pub fn for_requests(client: Client, deadline: Duration) -> Self {
        let client = watch::channel(client).1;
        Self::new("the cluster".into(), client, &CachePolicy::DEFAULT).waiting(deadline)
    }

    /// Sets another deadline for each request, and for each page of a list.
    pub(crate) fn waiting(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Limits all watches to `namespaces`, so no wider RBAC is needed. Call this before anything is read.
    pub(crate) fn limit_to(&self, namespaces: &[String]) {
        self.namespaces.get_or_init(|| namespaces.into());
    }

    /// Whether the operator may read cluster-scoped objects.
    pub(crate) fn is_cluster_wide(&self) -> bool {
        self.namespaces.get().is_none()
    }

    pub(crate) fn watches(&self, namespace: &str) -> bool {
        self.namespaces.get().is_none_or(|all| all.iter().any(|watched| watched == namespace))
    }

    /// The namespace of the kubeconfig's context, or in a Pod the Pod's namespace.
    /// For a command whose requests are about objects of any kind.
    pub fn client(&self) -> Client {
        self.client.borrow().clone()
    }

    pub fn default_namespace(&self) -> String {
        self.client.borrow().default_namespace().into()
    }

    pub(crate) fn uses(&self, client: &watch::Receiver<Client>) -> bool {
        self.client.same_channel(client)
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Hash of the name, used as a map key.
    pub(crate) fn id(&self) -> Digest {
        self.id
    }

    pub(super) fn store(&self, scope: &Scope) -> Arc<Store> {
        self.stores.get_or_start(scope, || {
            let Self { policy, deadline, .. } = *self;
            let (store, stores) =
                (Store::new(scope.clone(), policy, deadline), self.stores.clone());
            let (cluster, scope) = (self.name.clone(), scope.clone());
            let watch =
                Watch { cluster, scope, deadline, policy, store: Arc::downgrade(&store), stores };
            let task = tokio::spawn(watch.run(self.client.clone(), store.restart.clone()));
            store.task.get_or_init(|| task.abort_handle());
            store
        })
    }

    /// When the server last came back. Whatever was learnt about the server before may no longer be true.
    pub(crate) fn last_outage_ended(&self) -> Option<Instant> {
        self.stores.last_outage_ended()
    }

    /// Whether what was read at `time` may be from before a restore of etcd.
    pub(crate) fn has_had_outage_since(&self, time: Instant) -> bool {
        self.stores.has_had_outage_since(time)
    }

    /// Builds requests for the collection that holds `target`.
    pub(crate) fn requests(target: &ObjectRef) -> Request {
        let namespace = target.kind.is_namespaced().then(|| target.key.namespace());
        Request::new(DynamicObject::url_path(&target.kind.api_resource(), namespace))
    }

    /// Sends a request, and gives the body of the answer within the deadline.
    pub(crate) async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<String, Failure> {
        let (client, busy_until) = (self.client.borrow().clone(), *self.busy_until.lock());
        if let Some(until) = busy_until.filter(|until| *until > Instant::now()) {
            if until > Instant::now() + self.deadline {
                return Err(Failure::new(Fault::Status(429), "the server has asked for a pause"));
            }
            tokio::time::sleep_until(until.into()).await;
        }
        // The exchange is boxed, since every future that may send a request would otherwise hold it inline.
        let exchange = Box::pin(async {
            let response =
                response::send(&client, request.map_err(kube::Error::BuildRequest)?).await?;
            let bytes = response.into_body().collect_bytes().await?;
            Ok(String::from_utf8(bytes.into()).map_err(kube::Error::FromUtf8)?)
        });
        let answer = within(self.deadline, exchange).await;
        if let Err(Failure { retry_after: Some(pause), .. }) = &answer {
            *self.busy_until.lock() = Some(Instant::now() + *pause);
        }
        answer
    }

    /// Puts the object in an answer into the cache, so that a watch that lags behind our own write
    /// cannot cause a second write.
    pub(crate) fn remember(&self, kind: Kind, answer: String) -> Result<Arc<Live>, Failure> {
        let live =
            RawValue::from_string(answer).and_then(Live::parse).map_err(kube::Error::SerdeError)?;
        let live = Arc::new(live);
        self.stores.saw_number(live.version);
        for store in self.stores.covering(kind, &live) {
            store.answered(&live);
        }
        Ok(live)
    }

    pub(crate) fn remember_gone(&self, kind: Kind, live: &Live) {
        for store in self.stores.covering(kind, live) {
            store.deleted(live);
        }
    }

    /// Reads past the cache. The error names the object.
    pub(crate) async fn fetch(&self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        let found = self.get_uncached(target).await;
        found.map_err(|failure| failure.context(format_args!("cannot read {target}")))
    }

    pub async fn get_uncached(&self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        let request = Self::requests(target).get(target.key.name(), &GetParams::default());
        let answer = unless_missing(self.send(request).await)?;
        answer.map(|answer| self.remember(target.kind, answer)).transpose()
    }

    /// Asks the server for the objects of a kind, in one namespace or in all. `None` if the server
    /// does not serve the kind.
    pub async fn list_uncached(
        &self,
        kind: Kind,
        namespace: Option<&str>,
        parameters: &ListParams,
    ) -> Result<Option<Vec<Arc<Live>>>, Failure> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Box<RawValue>>,
        }
        let parse = |answer: String| -> serde_json::Result<Vec<_>> {
            let List { items } = serde_json::from_str(&answer)?;
            items.into_iter().map(|item| Live::parse(item).map(Arc::new)).collect()
        };
        let requests = Request::new(DynamicObject::url_path(&kind.api_resource(), namespace));
        let answer = unless_missing(self.send(requests.list(parameters)).await)?;
        Ok(answer.map(parse).transpose().map_err(kube::Error::SerdeError)?)
    }

    /// Sends a person's edit as a merge patch, and returns what the server stored; `None` if the
    /// object does not exist. Controllers write through their applier instead.
    pub async fn merge_patch(
        &self,
        target: &ObjectRef,
        field_manager: &str,
        patch: Value,
    ) -> Result<Option<Arc<Live>>, Failure> {
        let parameters =
            PatchParams { field_manager: Some(field_manager.into()), ..PatchParams::default() };
        let request =
            Self::requests(target).patch(target.key.name(), &parameters, &Patch::Merge(patch));
        let answer = unless_missing(self.send(request).await)?;
        answer.map(|answer| self.remember(target.kind, answer)).transpose()
    }

    /// The client's user name on the server, as `kubectl auth whoami` asks for it.
    pub async fn user_name(&self) -> Result<Option<String>, Failure> {
        let body = br#"{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}"#;
        let reviews = Request::new("/apis/authentication.k8s.io/v1/selfsubjectreviews");
        let answer = self.send(reviews.create(&PostParams::default(), body.into())).await?;
        let review: Value = serde_json::from_str(&answer).map_err(kube::Error::SerdeError)?;
        Ok(review["status"]["userInfo"]["username"].as_str().map(String::from))
    }

    /// Whether the server answers a request with 401.
    pub(crate) async fn refuses_the_login(&self) -> bool {
        let request = http::Request::get("/api").body(Vec::new());
        let answer = self.send(request.map_err(kube::core::request::Error::BuildRequest)).await;
        answer.is_err_and(|failure| failure.fault == Fault::Status(401))
    }

    /// The OpenAPI schema of a custom kind, which every user may read. `None` until the server has
    /// published the schema.
    pub(crate) async fn schema_of(&self, kind: Kind) -> Result<Option<Value>, Failure> {
        #[derive(Deserialize)]
        struct Document<'a> {
            #[serde(borrow)]
            components: Components<'a>,
        }
        #[derive(Deserialize)]
        struct Components<'a> {
            #[serde(borrow)]
            schemas: HashMap<&'a str, &'a RawValue>,
        }
        let request = http::Request::get(format!("/openapi/v3/apis/{}", kind.api_version()));
        let request = request.body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        let Some(answer) = unless_missing(self.send(request).await)? else { return Ok(None) };
        let read = || {
            let Document { components } = serde_json::from_str(&answer)?;
            let mut schemas = components.schemas.into_iter();
            let own = schemas.find(|(name, _)| name.rsplit('.').next() == Some(kind.name()));
            own.map(|(_, schema)| serde_json::from_str(schema.get())).transpose()
        };
        Ok(read().map_err(kube::Error::SerdeError)?)
    }

    /// Each API group that the server has, with its API versions, the preferred version first.
    pub(crate) async fn api_groups(&self) -> Result<HashMap<String, Vec<String>>, Failure> {
        let request = http::Request::get("/apis").body(Vec::new());
        let answer = self.send(request.map_err(kube::core::request::Error::BuildRequest)).await;
        let answer = answer.map_err(|failure| {
            failure.context(format_args!("cannot discover the API groups in {}", self.name))
        })?;
        let list: APIGroupList = serde_json::from_str(&answer).map_err(kube::Error::SerdeError)?;
        let versions = |group: APIGroup| {
            (group.name, group.versions.into_iter().map(|version| version.group_version).collect())
        };
        Ok(list.groups.into_iter().map(versions).collect())
    }

    /// Asks the server where a kind is served. Only hits are cached, since a CRD may come later.
    pub(crate) async fn discover(&self, api_version: &str, name: &str) -> Result<Kind, Failure> {
        let cached = self.discovered.lock().iter().copied().find(|kind| kind.is(api_version, name));
        if let Some(kind) = Kind::built_in(api_version, name).or(cached) {
            return Ok(kind);
        }
        let missing = || Failure::not_installed(name, api_version, &self.name);
        let path = match api_version.split_once('/') {
            Some((group, v)) if (OBJECT_NAME.allows)(group) && (NAMESPACE.allows)(v) => "apis",
            None if (NAMESPACE.allows)(api_version) => "api",
            _ => return Err(missing()),
        };
        let request = http::Request::get(format!("/{path}/{api_version}")).body(Vec::new());
        let answer = self.send(request.map_err(kube::core::request::Error::BuildRequest)).await;
        let answer = answer.map_err(|failure| match failure.fault {
            Fault::Status(404) => missing(),
            _ => failure.context(format_args!("cannot discover {api_version} in {}", self.name)),
        })?;
        let list: APIResourceList =
            serde_json::from_str(&answer).map_err(kube::Error::SerdeError)?;
        let found = list.resources.iter().find(|r| r.kind == name && !r.name.contains('/'));
        let kind = found
            .map(|r| Kind::new(api_version, name, &r.name, r.namespaced))
            .ok_or_else(missing)?;
        self.discovered.lock().push(kind);
        Ok(kind)
    }
}

fn unless_missing(answer: Result<String, Failure>) -> Result<Option<String>, Failure> {
    match answer {
        Err(Failure { fault: Fault::Status(404), .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
