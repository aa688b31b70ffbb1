//! The cache of one watch, and who is to hear of its changes.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::scope::Filter;
use super::server::REQUEST_DEADLINE;
use super::{Cluster, Failure, Fault, Scope, Signal};
use crate::object::{Key, Kind, Live, RESOURCE_MANAGER};

const DELETIONS_REMEMBERED: usize = 4096;

/// The watch ends when the last reader drops its store.
pub(super) struct Store {
    pub scope: Scope,
    state: Mutex<State>,
    /// `None` until the first list has succeeded or failed.
    health: watch::Sender<Option<Result<(), Failure>>>,
    started: Instant,
    interests: Mutex<Vec<Weak<Interest>>>,
    task: OnceLock<AbortHandle>,
}

/// What one reader has read in its latest pass.
pub(super) struct Interest {
    pub signal: Arc<Signal>,
    pub read: Mutex<Read>,
}

#[derive(Default)]
pub(super) struct Read {
    pub keys: HashSet<Key>,
    /// `None` stands for all of them.
    pub namespaces: Vec<Option<String>>,
}

pub(super) enum Entry {
    Present(Arc<Live>),
    Absent,
    /// It exists, and must be fetched.
    NotKept,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<Key, Arc<Live>>,
    /// Hashes of the keys of objects that exist and are not kept.
    not_kept: HashSet<u64>,
    /// Others' objects that are kept because someone asked for them.
    asked: HashSet<Key>,
    /// Hashes of UIDs, so that a late answer or event cannot bring a deleted object back.
    deleted: VecDeque<u64>,
    listing: Option<Listing>,
    hasher: RandomState,
}

/// A list that is coming in. Readers see the old state until it is whole.
#[derive(Default)]
struct Listing {
    objects: BTreeMap<Key, Arc<Live>>,
    not_kept: HashSet<u64>,
}

impl Store {
    pub fn start(cluster: &Cluster, scope: Scope) -> Arc<Self> {
        let (state, interests, task) = Default::default();
        let health = watch::Sender::new(None);
        let store =
            Arc::new(Self { scope, state, health, started: Instant::now(), interests, task });
        let watch = super::watch::run(
            cluster.name().to_owned(),
            cluster.client.clone(),
            store.scope.clone(),
            Arc::downgrade(&store),
        );
        store.task.get_or_init(|| tokio::spawn(watch).abort_handle());
        store
    }

    pub fn subscribe(&self, signal: Arc<Signal>) -> Arc<Interest> {
        let interest = Arc::new(Interest { signal, read: Mutex::default() });
        let mut interests = self.interests.lock();
        interests.retain(|interest| interest.strong_count() > 0);
        interests.push(Arc::downgrade(&interest));
        interest
    }

    /// Whether the cache can be trusted. The first list is waited for like any other request.
    pub async fn check(&self) -> Result<(), Failure> {
        if self.health.borrow().is_none() {
            let mut health = self.health.subscribe();
            let deadline = (self.started + REQUEST_DEADLINE).into();
            let _ = tokio::time::timeout_at(deadline, health.wait_for(Option::is_some)).await;
        }
        self.health.borrow().clone().unwrap_or_else(|| {
            let message = format!("the list of {} objects has not come in yet", self.scope.kind);
            Err(Failure::new(Fault::NotSynced, message))
        })
    }

    pub fn get(&self, key: &Key) -> Entry {
        let mut state = self.state.lock();
        if let Some(live) = state.objects.get(key) {
            return Entry::Present(live.clone());
        }
        if !state.not_kept.contains(&state.hasher.hash_one(key)) {
            return Entry::Absent;
        }
        state.asked.insert(key.clone());
        Entry::NotKept
    }

    pub fn list(&self, namespace: Option<&str>) -> Vec<Arc<Live>> {
        let state = self.state.lock();
        let Some(namespace) = namespace else { return state.objects.values().cloned().collect() };
        let from_here = state.objects.range(Key::new(namespace, "")..);
        from_here
            .take_while(|(key, _)| key.namespace() == namespace)
            .map(|(_, v)| v.clone())
            .collect()
    }

    /// Takes in the answer to a request.
    pub fn remember(&self, live: &Arc<Live>) {
        if self.scope.admits(&live.key, live.is_revision()) {
            self.state.lock().list(live, true);
            self.put(live, true);
        }
    }

    pub fn remember_gone(&self, live: &Live) {
        let mut state = self.state.lock();
        let state = &mut *state;
        // Under a label selector an object also "goes" when it stops matching, and may come back.
        if !matches!(self.scope.filter, Filter::Labels(_)) {
            state.deleted.push_front(state.hasher.hash_one(&live.uid));
            state.deleted.truncate(DELETIONS_REMEMBERED);
        }
        state.not_kept.remove(&state.hasher.hash_one(&live.key));
        let listed = state.listing.as_mut().map(|listing| &mut listing.objects);
        for objects in listed.into_iter().chain([&mut state.objects]) {
            // A newer object of the same name stays.
            if objects.get(&live.key).is_some_and(|kept| kept.uid == live.uid) {
                objects.remove(&live.key);
            }
        }
        self.announce(Some(&live.key));
    }

    pub fn changed(&self, live: &Arc<Live>) {
        self.put(live, false);
    }

    fn put(&self, live: &Arc<Live>, asked_for: bool) {
        let mut state = self.state.lock();
        let hash = state.hasher.hash_one(&live.key);
        if state.is_deleted(live) {
            return;
        }
        if !asked_for && !self.is_worth_keeping(&state, live) {
            state.not_kept.insert(hash);
        } else if keep_newer(&mut state.objects, live) {
            state.not_kept.remove(&hash);
        } else {
            return;
        }
        self.announce(Some(&live.key));
    }

    fn is_worth_keeping(&self, state: &State, live: &Live) -> bool {
        self.scope.filter != Filter::Ours
            || live.is_from_a_profile()
            || live.is_from_go()
            || live.has_manager(RESOURCE_MANAGER)
            || state.objects.contains_key(&live.key)
            || state.asked.contains(&live.key)
    }

    pub fn begin_list(&self) {
        let mut state = self.state.lock();
        state.listing = Some(Listing::default());
        state.deleted.clear();
    }

    pub fn listed(&self, live: &Arc<Live>) {
        let mut state = self.state.lock();
        let keep = self.is_worth_keeping(&state, live);
        // The old copy remembers what was worked out about it. An equal version is not enough:
        // after a CRD is upgraded, the same version has other fields.
        let old = state.objects.get(&live.key).filter(|old| old.has_same_text(live)).cloned();
        state.list(old.as_ref().unwrap_or(live), keep);
    }

    pub fn finish_list(&self) {
        {
            let mut state = self.state.lock();
            let Listing { objects, not_kept } = state.listing.take().unwrap_or_default();
            state.asked.retain(|key| objects.contains_key(key));
            (state.objects, state.not_kept) = (objects, not_kept);
        }
        self.set_health(Ok(()));
    }

    pub fn is_synced(&self) -> bool {
        matches!(*self.health.borrow(), Some(Ok(())))
    }

    pub fn set_health(&self, health: Result<(), Failure>) {
        let is_news = health.is_ok() || self.health.borrow().as_ref() != Some(&health);
        self.health.send_replace(Some(health));
        if is_news {
            self.announce(None);
        }
    }

    /// Wakes whoever has read `key`, or with `None` every reader.
    fn announce(&self, key: Option<&Key>) {
        for interest in self.interests.lock().iter().filter_map(Weak::upgrade) {
            if key.is_none_or(|key| interest.read.lock().covers(key)) {
                match self.scope.kind {
                    Kind::CONFIG_MAP => interest.signal.edited(),
                    _ => interest.signal.noticed(),
                }
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.task.get().inspect(|task| task.abort());
    }
}

impl State {
    fn is_deleted(&self, live: &Live) -> bool {
        self.deleted.contains(&self.hasher.hash_one(&live.uid))
    }

    fn list(&mut self, live: &Arc<Live>, keep: bool) {
        let (hash, is_deleted) = (self.hasher.hash_one(&live.key), self.is_deleted(live));
        match &mut self.listing {
            Some(listing) if !is_deleted && keep => drop(keep_newer(&mut listing.objects, live)),
            Some(listing) if !is_deleted => drop(listing.not_kept.insert(hash)),
            _ => {}
        }
    }
}

fn keep_newer(objects: &mut BTreeMap<Key, Arc<Live>>, live: &Arc<Live>) -> bool {
    let is_newer = objects.get(&live.key).is_none_or(|kept| kept.version < live.version);
    if is_newer {
        objects.insert(live.key.clone(), live.clone());
    }
    is_newer
}

impl Read {
    fn covers(&self, key: &Key) -> bool {
        self.keys.contains(key)
            || self.namespaces.iter().any(|ns| ns.as_ref().is_none_or(|ns| ns == key.namespace()))
    }
}
