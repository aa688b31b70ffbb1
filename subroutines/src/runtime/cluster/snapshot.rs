//! Reading without watches, for a command that runs a controller's code once.

use super::scope::Filter;
use super::summaries::Summaries;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kube::api::ListParams;
use parking_lot::Mutex;

use super::scope::{CachePolicy, Scope};
use super::{Cluster, Failure, Fault};
use crate::object::{Key, Kind, Live};

type SnapshotList = Result<Arc<BTreeMap<Key, Arc<Live>>>, Failure>;

/// Lists each scope once, and answers every later read from that list.
pub(super) struct Listings {
    policy: &'static CachePolicy,
    /// The lists, by the cluster's address in memory and the scope.
    lists: Mutex<HashMap<(usize, Scope), SnapshotList>>,
    summaries: Mutex<HashMap<(usize, Scope), Arc<Summaries>>>,
    /// Why a search has covered only the terms' own namespaces.
    pub refused_searches: Mutex<Vec<Failure>>,
}

impl Listings {
    pub fn new(policy: &'static CachePolicy) -> Self {
        Self {
            policy,
            lists: Mutex::default(),
            summaries: Mutex::default(),
            refused_searches: Mutex::default(),
        }
    }

    pub async fn list(
        &self,
        cluster: &Arc<Cluster>,
        scope: Scope,
        namespace: Option<&str>,
    ) -> SnapshotList {
        let scope = namespace.map_or(scope.clone(), |namespace| scope.in_namespace(namespace));
        let id = (Arc::as_ptr(cluster).addr(), scope.clone());
        if let Some(known) = self.lists.lock().get(&id) {
            return known.clone();
        }
        let parameters = match scope.selector() {
            Some(("fieldSelector", fields)) => ListParams::default().fields(&fields),
            Some((_, labels)) => ListParams::default().labels(&labels),
            None => ListParams::default(),
        };
        let kind = scope.kind;
        let listed =
            match cluster.list_uncached(kind, scope.namespace.as_deref(), &parameters).await {
                Ok(Some(all)) => {
                    Ok(Arc::new(all.into_iter().map(|live| (live.key.clone(), live)).collect()))
                }
                Ok(None) => Err(Failure::not_installed(kind, kind.api_version(), cluster.name())),
                Err(failure) => Err(failure),
            };
        self.lists.lock().insert(id, listed.clone());
        listed
    }

    /// The summaries of a [`Scope::summaries`], made once.
    pub async fn summaries(
        &self,
        cluster: &Arc<Cluster>,
        scope: &Scope,
        namespace: Option<&str>,
    ) -> Result<Arc<Summaries>, Failure> {
        let Filter::Summaries(summarizer, _) = scope.filter else {
            return Err(Failure::new(Fault::NotSynced, "the scope has no summaries"));
        };
        let id = (
            Arc::as_ptr(cluster).addr(),
            namespace.map_or(scope.clone(), |namespace| scope.in_namespace(namespace)),
        );
        if let Some(known) = self.summaries.lock().get(&id) {
            return Ok(known.clone());
        }
        let mut summaries = Summaries::new(scope.kind, summarizer);
        for live in self.list(cluster, scope.clone(), namespace).await?.values() {
            summaries.changed(live);
        }
        Ok(self.summaries.lock().entry(id).or_insert(summaries.into()).clone())
    }

    /// For each of `terms`, the objects in `namespace` that have the term.
    pub async fn find(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        namespace: Option<&str>,
        terms: &[Key],
    ) -> Result<Vec<Vec<Key>>, Failure> {
        let mut lists = Vec::new();
        match self.list(cluster, Scope::all(kind), namespace).await {
            Err(refusal @ Failure { fault: Fault::Status(403), .. }) => {
                self.refused_searches.lock().push(refusal);
                for namespace in BTreeSet::from_iter(terms.iter().map(Key::namespace)) {
                    lists.extend(self.list(cluster, Scope::all(kind), Some(namespace)).await);
                }
            }
            listed => lists.push(listed?),
        }
        let mut by_term = BTreeMap::<Key, Vec<Key>>::new();
        for (key, live) in lists.iter().flat_map(|list| list.iter()) {
            for term in (self.policy.terms)(kind, live) {
                by_term.entry(term).or_default().push(key.clone());
            }
        }
        Ok(terms.iter().map(|term| by_term.get(term).cloned().unwrap_or_default()).collect())
    }
}
