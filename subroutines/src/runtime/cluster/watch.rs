//! The one place that builds watches. Each has its own task and its own backoff, so one that
//! fails slows no other.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::{Deserialize, Deserializer, de};
use tokio::sync::{Notify, watch};

use super::scope::Filter;
use super::store::Store;
use super::stores::Stores;
use super::{CachePolicy, Failure, Fault, Retry, Scope};
use crate::object::Live;

/// A connection that has gone silent is replaced this long, and 5 s, after its last event.
const WATCH_SECONDS: u32 = 20;
const PAGE_SIZE: u32 = 200;

/// A cache that was whole stays in use through a fault this short, so that a blip changes no
/// condition. Its writes have preconditions.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Watch {
    /// The cluster's name.
    pub cluster: String,
    pub scope: Scope,
    /// For each page of a list.
    pub deadline: Duration,
    pub policy: &'static CachePolicy,
    pub store: Weak<Store>,
    pub stores: Arc<Stores>,
}

impl Watch {
    pub async fn run(self, mut clients: watch::Receiver<Client>, restart: Arc<Notify>) {
        let mut retry = Retry::quick();
        let mut failing_since = None;
        loop {
            let client = clients.borrow_and_update().clone();
            let mut listed_at = None;
            let following = match self.scope.filter {
                Filter::Metadata => self.follow::<true>(client, &mut listed_at).boxed(),
                _ => self.follow::<false>(client, &mut listed_at).boxed(),
            };
            let failure = tokio::select! {
                failure = following => failure,
                Ok(()) = clients.changed() => continue,
                () = restart.notified() => continue,
            };
            let Some(store) = self.store.upgrade() else { return };
            let failure = failure.of_watch(self.scope.kind, &self.cluster);
            // A list that works and a watch that fails at once must not be repeated at full speed.
            if listed_at.is_some_and(|at: Instant| at.elapsed() > GRACE) {
                retry = Retry::quick();
            }
            if listed_at.is_some() || failing_since.is_none() {
                failing_since = Some(Instant::now());
                tracing::info!(%failure, "a watch is interrupted, and will start again");
            }
            let is_outage = matches!(failure.fault, Fault::Status(_) | Fault::NoAnswer)
                && failure.is_transient();
            // Any other code comes from a server that is there.
            let has_lost_server = matches!(failure.fault, Fault::NoAnswer | Fault::Status(500..));
            if has_lost_server && listed_at.is_some() {
                self.stores.begin_outage(&store);
            }
            let is_blip = store.is_synced()
                && is_outage
                && failing_since.is_some_and(|since| since.elapsed() < GRACE);
            if !is_blip {
                store.set_health(Err(failure));
            }
            drop(store);
            let _ = tokio::time::timeout(retry.next_delay(), restart.notified()).await;
        }
    }

    fn keyed<const METADATA: bool>(&self, Watched { live, .. }: Watched<METADATA>) -> Arc<Live> {
        let keyed = self.policy.cluster_annotation.and_then(|it| live.keyed_by(it).ok());
        keyed.map_or(live, Arc::new)
    }

    /// Lists, then follows changes until something goes wrong. Starting again with a list after any
    /// fault is what tells the store that it is whole again.
    async fn follow<const METADATA: bool>(
        &self,
        client: Client,
        listed_at: &mut Option<Instant>,
    ) -> Failure {
        let resource = self.scope.kind.api_resource();
        let api: Api<Watched<METADATA>> = match &self.scope.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &resource),
            None => Api::all_with(client, &resource),
        };
        let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
        let mut events = watcher::watcher(api, self.scope.select(config)).boxed();
        let silence = || Failure::new(Fault::NoAnswer, format!("no answer in {:?}", self.deadline));
        let mut is_listing = true;
        loop {
            let event = if is_listing {
                tokio::time::timeout(self.deadline, events.next()).await.ok().flatten()
            } else {
                events.next().await
            };
            let (Some(event), Some(store)) = (event, self.store.upgrade()) else {
                return silence();
            };
            match event {
                Ok(Event::Init) => {
                    is_listing = true;
                    store.cache.lock().begin_list();
                }
                Ok(Event::InitApply(object)) => store.cache.lock().listed(&self.keyed(object)),
                Ok(Event::InitDone) => {
                    is_listing = false;
                    *listed_at = Some(Instant::now());
                    self.stores.end_any_outage(&store);
                    store.finish_list();
                }
                Ok(Event::Apply(object)) => store.changed(&self.keyed(object)),
                Ok(Event::Delete(object)) => store.deleted(&self.keyed(object)),
                Err(watcher::Error::WatchError(status)) => return (*status).into(),
                Err(
                    watcher::Error::InitialListFailed(error)
                    | watcher::Error::WatchStartFailed(error)
                    | watcher::Error::WatchFailed(error),
                ) => return error.into(),
                Err(error) => return Failure::new(Fault::NoAnswer, error.to_string()),
            }
        }
    }
}

/// A [`Live`] in the form that kube's watcher needs.
#[derive(Clone)]
struct Watched<const METADATA: bool> {
    /// Only the resourceVersion.
    meta: ObjectMeta,
    live: Arc<Live>,
}

impl<'de, const METADATA: bool> Deserialize<'de> for Watched<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let live =
            Live::parse(Deserialize::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let meta =
            ObjectMeta { resource_version: Some(live.version.to_string()), ..Default::default() };
        Ok(Self { meta, live: Arc::new(live) })
    }
}

impl<const METADATA: bool> fmt::Debug for Watched<METADATA> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.live.key.fmt(f)
    }
}

impl<const METADATA: bool> Resource for Watched<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
