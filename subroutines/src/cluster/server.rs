//! One API server.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use kube::api::{DynamicObject, GetParams};
use kube::core::{Request, Resource};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::store::Store;
use super::{Failure, Fault, Scope};
use crate::digest::Digest;
use crate::names::{NAMESPACE, OBJECT_NAME};
use crate::object::{Kind, Live, ObjectRef};

pub(crate) const REQUEST_DEADLINE: Duration = Duration::from_secs(10);

/// A cluster or kcp workspace, with the watches that someone reads on it.
pub struct Cluster {
    name: String,
    id: Digest,
    pub(super) client: watch::Receiver<Client>,
    pub(super) watch_whole_kinds: bool,
    stores: Mutex<HashMap<Scope, Weak<Store>>>,
    discovered: Mutex<Vec<Kind>>,
}

impl Cluster {
    /// Messages call it `name`. When the channel has a new client, every watch moves to it.
    pub fn new(name: impl Into<String>, client: watch::Receiver<Client>) -> Self {
        let (stores, discovered) = Default::default();
        let name = name.into();
        Self { id: Digest::of(&name), name, client, watch_whole_kinds: false, stores, discovered }
    }

    /// A kcp workspace. The operator writes most of what is in it, so one watch serves a kind.
    pub(crate) fn workspace(name: String, client: Client) -> Self {
        Self { watch_whole_kinds: true, ..Self::new(name, watch::channel(client).1) }
    }

    /// In a Pod, the Pod's namespace.
    pub(crate) fn default_namespace(&self) -> String {
        self.client.borrow().default_namespace().into()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Stands for its name.
    pub(crate) fn id(&self) -> Digest {
        self.id
    }

    pub(super) fn store(&self, scope: &Scope) -> Arc<Store> {
        let mut stores = self.stores.lock();
        stores.get(scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let store = Store::start(self, scope.clone());
            stores.retain(|_, store| store.strong_count() > 0);
            stores.insert(scope.clone(), Arc::downgrade(&store));
            store
        })
    }

    fn stores_of(&self, kind: Kind) -> Vec<Arc<Store>> {
        let stores = self.stores.lock();
        stores
            .iter()
            .filter(|(scope, _)| scope.kind == kind)
            .filter_map(|(_, s)| s.upgrade())
            .collect()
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
        let client = self.client.borrow().clone();
        let answer = client.request_text(request.map_err(kube::Error::BuildRequest)?);
        match tokio::time::timeout(REQUEST_DEADLINE, answer).await {
            Ok(answer) => Ok(answer?),
            Err(_) => {
                Err(Failure::new(Fault::NoAnswer, format!("no answer in {REQUEST_DEADLINE:?}")))
            }
        }
    }

    /// Puts the object in an answer into the cache, so that a watch that lags behind our own
    /// write cannot cause a second one.
    pub(crate) fn remember(&self, kind: Kind, answer: String) -> Result<Arc<Live>, Failure> {
        let live =
            RawValue::from_string(answer).and_then(Live::parse).map_err(kube::Error::SerdeError)?;
        let live = Arc::new(live);
        self.stores_of(kind).iter().for_each(|store| store.remember(&live));
        Ok(live)
    }

    pub(crate) fn remember_gone(&self, kind: Kind, live: &Live) {
        self.stores_of(kind).iter().for_each(|store| store.remember_gone(live));
    }

    /// Reads past the cache.
    pub(crate) async fn fetch(&self, target: &ObjectRef) -> Result<Option<Arc<Live>>, Failure> {
        match self.send(Self::requests(target).get(target.key.name(), &GetParams::default())).await
        {
            Ok(answer) => self.remember(target.kind, answer).map(Some),
            Err(Failure { fault: Fault::Status(404), .. }) => Ok(None),
            Err(failure) => Err(failure.context(format_args!("cannot read {target}"))),
        }
    }

    /// Asks the server where a kind is served. Only hits are cached, since a CRD may come later.
    pub(crate) async fn discover(&self, api_version: &str, name: &str) -> Result<Kind, Failure> {
        let is_it = |kind: &Kind| kind.api_version() == api_version && kind.name() == name;
        let cached = self.discovered.lock().iter().copied().find(is_it);
        if let Some(kind) = Kind::known(api_version, name).or(cached) {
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
