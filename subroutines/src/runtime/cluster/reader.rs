//! Reading through watches. Whatever a pass reads starts the next pass when it changes, so no
//! list of watched kinds has to be kept in step with the subroutines.

use super::summaries::Wanted;
use crate::object::Summary;
use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::cache::Cached;
use super::snapshot::Listings;
use super::store::{Interest, Read, Store};
use super::{CachePolicy, Cluster, Failure, Fault, Scope, Signal};
use crate::base::NAMESPACE;
use crate::object::{Key, Kind, Live, ObjectRef};

/// One reconciler's view of the clusters.
#[derive(Default)]
pub(crate) struct Reader {
    signal: Arc<Signal>,
    /// The only namespace that the reader may read, if the reader is confined.
    pub(crate) namespace: Option<String>,
    /// The subscriptions, by the cluster's address in memory and the scope.
    subscriptions: Mutex<HashMap<(usize, Scope), Subscription>>,
    /// The one-time lists of a command that starts no watch.
    snapshot: Option<Listings>,
}

/// See [`Reader::summary`].
pub(crate) struct Summarised<T> {
    pub metadata: Arc<Live>,
    pub content: Arc<T>,
}

struct Subscription {
    /// The cluster is held so that no other cluster can take its address in memory.
    _cluster: Arc<Cluster>,
    store: Arc<Store>,
    interest: Arc<Interest>,
    used: bool,
}

impl Reader {
    /// Raises `signal` when something that was read changes.
    pub fn new(signal: Arc<Signal>) -> Self {
        Self { signal, ..Self::default() }
    }

    /// A reader that lists what it is asked for, once, and never sees a later change.
    pub fn without_watches(policy: &'static CachePolicy) -> Self {
        Self { snapshot: Some(Listings::new(policy)), ..Self::default() }
    }

    /// Why [`find`](Self::find) has not searched every namespace, for a reader without watches.
    pub fn refused_searches(&self) -> Vec<Failure> {
        self.snapshot.iter().flat_map(|snapshot| snapshot.refused_searches.lock().clone()).collect()
    }

    pub fn signal(&self) -> &Arc<Signal> {
        &self.signal
    }

    /// Reads an object. A cache that is not in sync is an error, and never "absent".
    pub async fn get(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
    ) -> Result<Option<Arc<Live>>, Failure> {
        self.check_reach(target.kind, target.key.namespace())?;
        if let Some(snapshot) = &self.snapshot {
            let listed = Box::pin(snapshot.list(
                cluster,
                Scope::all(target.kind),
                Some(target.key.namespace()),
            ));
            return Ok(listed.await?.get(&target.key).cloned());
        }
        let mut scope = Scope::covering(target, cluster.policy);
        if scope.namespace.is_none() && target.kind.is_namespaced() && !cluster.is_cluster_wide() {
            scope = scope.in_namespace(target.key.namespace());
        }
        let store = self.subscribe(cluster, scope, |read| {
            read.keys.insert(target.key.clone());
        })?;
        store.check().await?;
        let cached = store.cache.lock().get(&target.key);
        match cached {
            Cached::Present(live) => Ok(Some(live)),
            Cached::Absent => Ok(None),
            Cached::NotKept => cluster.fetch(target).await,
        }
    }

    /// Asks the server for an object that is needed too seldom for a watch. A change starts no pass.
    pub async fn get_once(
        &self,
        cluster: &Cluster,
        target: &ObjectRef,
    ) -> Result<Option<Arc<Live>>, Failure> {
        self.check_reach(target.kind, target.key.namespace())?;
        if target.kind.is_namespaced() {
            check_watched(cluster, target.key.namespace())?;
        }
        cluster.fetch(target).await
    }

    /// Like [`get`](Self::get), where a kind whose CRD is not installed has no objects.
    pub async fn get_if_installed(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
    ) -> Result<Option<Arc<Live>>, Failure> {
        match self.get(cluster, target).await {
            Err(Failure { fault: Fault::NotInstalled, .. }) => Ok(None),
            found => found,
        }
    }

    /// What `make` computes from an object, which is fetched only when it has changed. One watch of
    /// metadata serves a whole namespace, and no content is kept. So a summary suits objects that
    /// are many or large, and that seldom change.
    pub async fn summary<T: Any + Send + Sync>(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        make: impl FnOnce(&Live) -> T,
    ) -> Result<Option<Summarised<T>>, Failure> {
        self.check_reach(target.kind, target.key.namespace())?;
        let scope = Scope::metadata(target.kind, target.key.namespace());
        let store = self.subscribe(cluster, scope, |read| {
            read.keys.insert(target.key.clone());
        })?;
        store.check().await?;
        let cached = || store.cache.lock().get(&target.key);
        match cached() {
            Cached::Absent => return Ok(None),
            Cached::Present(metadata) => {
                if let Some(content) = metadata.known_memo() {
                    return Ok(Some(Summarised { metadata, content }));
                }
            }
            Cached::NotKept => {}
        }
        let Some(live) = cluster.fetch(target).await? else { return Ok(None) };
        let metadata = match cached() {
            Cached::Present(metadata) if metadata.version == live.version => metadata,
            _ => live.only_metadata().into(),
        };
        Ok(Some(Summarised { content: metadata.memo(|| make(&live)), metadata }))
    }

    /// The objects of a scope, in one namespace or in all, sorted by key.
    pub async fn list(
        &self,
        cluster: &Arc<Cluster>,
        scope: Scope,
        namespace: Option<&str>,
    ) -> Result<Vec<Arc<Live>>, Failure> {
        let namespace = namespace.or(scope.namespace.as_deref()).or(self.namespace.as_deref());
        if let Some(snapshot) = &self.snapshot {
            return Ok(Box::pin(snapshot.list(cluster, scope.clone(), namespace))
                .await?
                .values()
                .cloned()
                .collect());
        }
        let note = |read: &mut Read| read.namespaces.push(namespace.map(Into::into));
        let mut objects = Vec::new();
        for store in self.stores(cluster, &scope, namespace, note)? {
            store.check().await?;
            objects.append(&mut store.cache.lock().list(namespace));
        }
        Ok(objects)
    }

    /// For each of `terms`, the objects of a kind that may have the term, including objects that a
    /// list leaves out. The reader subscribes to a found object only when it reads that object.
    pub async fn find(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        terms: &[Key],
    ) -> Result<Vec<Vec<Key>>, Failure> {
        let namespace = self.namespace.as_deref();
        if let Some(snapshot) = &self.snapshot {
            return Box::pin(snapshot.find(cluster, kind, namespace, terms)).await;
        }
        let mut found = vec![Vec::new(); terms.len()];
        let is_in_reach = |key: &&Key| namespace.is_none_or(|own| own == key.namespace());
        for store in self.stores(cluster, &Scope::all(kind), namespace, |_| {})? {
            store.check().await?;
            let cache = store.cache.lock();
            for (term, found) in terms.iter().zip(&mut found) {
                found.extend(cache.find(term).filter(is_in_reach).cloned());
            }
        }
        Ok(found)
    }

    /// The `wanted` objects of a [`Scope::summaries`]. A change of a summary counts as a change of `subject`.
    pub async fn summaries<T: Summary>(
        &self,
        cluster: &Arc<Cluster>,
        scope: &Scope,
        wanted: Wanted<'_>,
        subject: &ObjectRef,
    ) -> Result<Vec<Arc<T>>, Failure> {
        let named = match wanted {
            Wanted::Object(key) if scope.kind.is_namespaced() => Some(key.namespace()),
            _ => None,
        };
        let namespace = named.or(scope.namespace.as_deref()).or(self.namespace.as_deref());
        if let Some(own) = self.namespace.as_ref().filter(|_| !scope.kind.is_namespaced()) {
            return Err(Failure::outside(own));
        }
        if !scope.kind.is_namespaced() && !cluster.is_cluster_wide() {
            return Err(Failure::new(
                Fault::OutOfReach,
                "with --watch-namespaces the operator reads no cluster-scoped object",
            ));
        }
        if let Some(snapshot) = &self.snapshot {
            self.check_reach(scope.kind, namespace.unwrap_or_default())?;
            return Ok(Box::pin(snapshot.summaries(cluster, scope, namespace))
                .await?
                .get(wanted, namespace));
        }
        let note = |read: &mut Read| {
            let subjects = read.summaries.entry(wanted.key().clone()).or_default();
            subjects.extend((!subjects.contains(subject)).then(|| subject.clone()));
        };
        let mut found = Vec::new();
        for store in self.stores(cluster, scope, namespace, note)? {
            store.check().await?;
            found.extend(store.summaries.iter().flat_map(|all| all.lock().get(wanted, namespace)));
        }
        Ok(found)
    }

    /// The watches that cover a scope in `namespace`, or everywhere.
    fn stores(
        &self,
        cluster: &Arc<Cluster>,
        scope: &Scope,
        namespace: Option<&str>,
        note: impl FnOnce(&mut Read) + Copy,
    ) -> Result<Vec<Arc<Store>>, Failure> {
        self.check_reach(scope.kind, namespace.unwrap_or_default())?;
        let is_everywhere = scope.namespace.is_none() && scope.kind.is_namespaced();
        let scopes = match (cluster.namespaces.get().filter(|_| is_everywhere), namespace) {
            (None, _) => vec![scope.clone()],
            (Some(_), Some(one)) => vec![scope.in_namespace(one)],
            (Some(all), None) => all.iter().map(|name| scope.in_namespace(name)).collect(),
        };
        scopes.into_iter().map(|scope| self.subscribe(cluster, scope, note)).collect()
    }

    fn check_reach(&self, kind: Kind, namespace: &str) -> Result<(), Failure> {
        match &self.namespace {
            // The CRD says which status the server can store, and nothing of the CRD is shown.
            Some(_) if kind == Kind::CRD => Ok(()),
            Some(own) if own != namespace || !kind.is_namespaced() => Err(Failure::outside(own)),
            _ => Ok(()),
        }
    }

    /// Stops waiting for a kind whose absence has turned out not to matter.
    pub fn forget(&self, cluster: &Arc<Cluster>, scope: Scope) {
        self.subscriptions.lock().retain(|(address, known), _| {
            (*address, known.kind, &known.filter)
                != (Arc::as_ptr(cluster).addr(), scope.kind, &scope.filter)
        });
    }

    fn subscribe(
        &self,
        cluster: &Arc<Cluster>,
        scope: Scope,
        note: impl FnOnce(&mut Read),
    ) -> Result<Arc<Store>, Failure> {
        // The namespace becomes part of a URL.
        if let Some(namespace) = scope.namespace.as_ref().filter(|ns| !(NAMESPACE.allows)(ns)) {
            let message = format!("{namespace:?} is not {}", NAMESPACE.expected);
            return Err(Failure::new(Fault::Status(400), message));
        }
        if let Some(namespace) = &scope.namespace {
            check_watched(cluster, namespace)?;
        }
        let mut subscriptions = self.subscriptions.lock();
        let entry = subscriptions.entry((Arc::as_ptr(cluster).addr(), scope));
        let subscription = entry.or_insert_with_key(|(_, scope)| {
            let store = cluster.store(scope);
            let interest = store.subscribe(self.signal.clone());
            Subscription { _cluster: cluster.clone(), store, interest, used: false }
        });
        let mut read = subscription.interest.read.lock();
        if !std::mem::replace(&mut subscription.used, true) {
            read.keys.clear();
            read.namespaces.clear();
            read.summaries.clear();
        }
        note(&mut read);
        Ok(subscription.store.clone())
    }

    /// Keeps all watches after a pass that is cut short: the next pass needs what this pass did not read.
    pub fn keep_watches(&self) {
        for subscription in self.subscriptions.lock().values_mut() {
            subscription.used = true;
        }
    }

    /// Lets go of the watches that the pass did not read.
    pub fn end_pass(&self) {
        self.subscriptions.lock().retain(|_, subscription| std::mem::take(&mut subscription.used));
    }
}

fn check_watched(cluster: &Cluster, namespace: &str) -> Result<(), Failure> {
    if cluster.watches(namespace) {
        return Ok(());
    }
    let message =
        format!("the namespace {namespace} is not among the operator's --watch-namespaces");
    Err(Failure::new(Fault::OutOfReach, message))
}
