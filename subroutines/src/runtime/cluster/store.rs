//! One watch: its cache, whether that can be trusted, and who is to hear of its changes.

use super::scope::Filter;
use super::summaries::Summaries;
use crate::object::ObjectRef;
use std::collections::HashMap;
use std::collections::HashSet;
use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;

use super::cache::Cache;
use super::{CachePolicy, Failure, Fault, Scope, Signal};
use crate::object::{Key, Kind, Live};

/// The watch ends when the last reader drops its store.
pub(super) struct Store {
    kind: Kind,
    is_input: bool,
    pub cache: Mutex<Cache>,
    /// Takes the place of `cache`, which then stays empty.
    pub summaries: Option<Mutex<Summaries>>,
    /// `None` while readers must wait for the first list, or for the first list after an outage.
    health: watch::Sender<Option<Result<(), Failure>>>,
    /// Since when readers have had to wait for a list.
    awaited_since: Mutex<Instant>,
    deadline: Duration,
    /// Set when the cache may be from before a restore of etcd.
    is_outdated: AtomicBool,
    /// Makes the watch start again at once.
    pub restart: Arc<Notify>,
    interests: Mutex<Vec<Weak<Interest>>>,
    pub task: OnceLock<AbortHandle>,
}

/// What one reader has read in its latest pass.
pub(super) struct Interest {
    pub signal: Arc<Signal>,
    pub read: Mutex<Read>,
}

#[derive(Default)]
pub(super) struct Read {
    pub keys: HashSet<Key>,
    /// The namespaces that the reader has listed. `None` stands for all namespaces.
    pub namespaces: Vec<Option<String>>,
    /// Each object or group whose summaries were read, with the objects on whose behalf.
    pub summaries: HashMap<Key, Vec<ObjectRef>>,
}

impl Store {
    pub fn new(scope: Scope, policy: &'static CachePolicy, deadline: Duration) -> Arc<Self> {
        Arc::new(Self {
            kind: scope.kind,
            is_input: (policy.is_input)(scope.kind),
            summaries: match scope.filter {
                Filter::Summaries(summarizer, _) => {
                    Some(Summaries::new(scope.kind, summarizer).into())
                }
                _ => None,
            },
            cache: Mutex::new(Cache::new(scope, policy)),
            health: watch::Sender::new(None),
            awaited_since: Mutex::new(Instant::now()),
            deadline,
            is_outdated: AtomicBool::new(false),
            restart: Arc::default(),
            interests: Mutex::default(),
            task: OnceLock::new(),
        })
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
            let deadline = (*self.awaited_since.lock() + self.deadline).into();
            let _ = tokio::time::timeout_at(deadline, health.wait_for(Option::is_some)).await;
        }
        self.health.borrow().clone().unwrap_or_else(|| {
            let message = format!("the list of {} objects has not come in yet", self.kind);
            Err(Failure::new(Fault::NotSynced, message))
        })
    }

    /// Stores the object from a response, and notifies the object's readers.
    pub fn answered(&self, live: &Arc<Live>) {
        self.update(live, Cache::answered, Summaries::answered);
    }

    pub fn changed(&self, live: &Arc<Live>) {
        self.update(live, Cache::changed, Summaries::changed);
    }

    pub fn deleted(&self, live: &Live) {
        let delete = |cache: &mut Cache, live: &&Live| {
            cache.deleted(live);
            true
        };
        self.update(&live, delete, Summaries::deleted);
    }

    fn update<L: Deref<Target = Live>>(
        &self,
        live: &L,
        in_cache: impl FnOnce(&mut Cache, &L) -> bool,
        in_summaries: fn(&mut Summaries, &Live) -> Vec<Key>,
    ) {
        if let Some(summaries) = &self.summaries {
            let changed = in_summaries(&mut summaries.lock(), live);
            self.notify_of_summaries(&changed);
        } else if in_cache(&mut self.cache.lock(), live) {
            self.notify(Some(&live.key));
        }
    }

    pub fn begin_list(&self) {
        match &self.summaries {
            Some(summaries) => summaries.lock().begin_list(),
            None => self.cache.lock().begin_list(),
        }
    }

    pub fn listed(&self, live: &Arc<Live>) {
        match &self.summaries {
            Some(summaries) => summaries.lock().listed(live),
            None => self.cache.lock().listed(live),
        }
    }

    pub fn finish_list(&self) {
        match &self.summaries {
            Some(summaries) => summaries.lock().finish_list(),
            None => self.cache.lock().finish_list(),
        }
        self.set_health(Ok(()));
    }

    /// Makes the watch list again. Readers wait for the new list, if they could read the old list.
    pub fn list_again(&self) {
        self.is_outdated.store(true, SeqCst);
        if self.is_synced() {
            *self.awaited_since.lock() = Instant::now();
            self.health.send_replace(None);
        }
        self.restart.notify_one();
    }

    /// Whether [`list_again`](Self::list_again) was called since the last call of this method.
    pub fn must_list(&self) -> bool {
        self.is_outdated.swap(false, SeqCst)
    }

    /// The watch goes on from where it had failed.
    pub fn resumed(&self) {
        let has_failed = matches!(*self.health.borrow(), Some(Err(_)));
        if has_failed && !self.is_outdated.load(SeqCst) {
            self.set_health(Ok(()));
        }
    }

    pub fn is_synced(&self) -> bool {
        matches!(*self.health.borrow(), Some(Ok(())))
    }

    pub fn set_health(&self, health: Result<(), Failure>) {
        let has_changed = health.is_ok() || self.health.borrow().as_ref() != Some(&health);
        self.health.send_replace(Some(health));
        if has_changed {
            self.notify(None);
        }
    }

    /// Reports a change of the objects on whose behalf the `changed` summaries were read.
    fn notify_of_summaries(&self, changed: &[Key]) {
        for interest in
            self.interests.lock().iter().filter(|_| !changed.is_empty()).filter_map(Weak::upgrade)
        {
            let read = interest.read.lock();
            for subject in changed.iter().filter_map(|key| read.summaries.get(key)).flatten() {
                interest.signal.note_change(|| subject.clone());
            }
        }
    }

    /// Triggers whoever has read `key`, or with `None` every reader.
    fn notify(&self, key: Option<&Key>) {
        for interest in self.interests.lock().iter().filter_map(Weak::upgrade) {
            if key.is_some_and(|key| !interest.read.lock().covers(key)) {
                continue;
            }
            match key {
                _ if self.is_input => interest.signal.trigger_now(),
                Some(key) => interest.signal.note_change(|| self.kind.at(key)),
                None => interest.signal.trigger_debounced(),
            }
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Some(task) = self.task.get() {
            task.abort();
        }
    }
}

impl Read {
    fn covers(&self, key: &Key) -> bool {
        self.keys.contains(key)
            || self.namespaces.iter().any(|ns| ns.as_ref().is_none_or(|ns| ns == key.namespace()))
    }
}
