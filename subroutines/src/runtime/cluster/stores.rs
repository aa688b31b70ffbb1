//! The watches of one cluster, and what an outage does to them.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::store::Store;
use super::{Failure, Scope};
use crate::object::{Kind, Live};

/// After a longer outage, a restored etcd could have counted past the versions that we know.
const LONGEST_BLIP: Duration = Duration::from_secs(10);

type ScopedStores = Vec<(Scope, Weak<Store>)>;

#[derive(Default)]
pub(super) struct Stores {
    /// The stores by kind and namespace, so that a write need not visit every watch.
    by_place: Mutex<HashMap<(Kind, Option<String>), ScopedStores>>,
    outages: Mutex<Outages>,
    highest_version: AtomicU64,
    /// The watch that checks whether all watches may resume holds this lock.
    asking: tokio::sync::Mutex<()>,
    /// The watch that holds this lock uses a short timeout. A proxy answers pings also while the
    /// server behind it hangs, and only a request shows that.
    pub sentinel: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Outages {
    began: Option<Instant>,
    /// Whether a request has got no answer at all since the outage began.
    was_unreachable: bool,
    last_ended: Option<Instant>,
}

impl Stores {
    pub fn get_or_start(&self, scope: &Scope, start: impl FnOnce() -> Arc<Store>) -> Arc<Store> {
        let mut stores = self.by_place.lock();
        let place = (scope.kind, scope.namespace.clone());
        let here = stores.get(&place).into_iter().flatten();
        let known = here.filter(|(other, _)| other == scope).find_map(|(_, weak)| weak.upgrade());
        known.unwrap_or_else(|| {
            stores.retain(|_, here| {
                here.retain(|(_, store)| store.strong_count() > 0);
                !here.is_empty()
            });
            let store = start();
            stores.entry(place).or_default().push((scope.clone(), Arc::downgrade(&store)));
            store
        })
    }

    /// The stores that may hold this object.
    pub fn covering(&self, kind: Kind, live: &Live) -> Vec<Arc<Store>> {
        let stores = self.by_place.lock();
        let places = [None, Some(live.key.namespace().to_owned())];
        let near = places.into_iter().filter_map(|namespace| stores.get(&(kind, namespace)));
        near.flatten().filter_map(|(_, store)| store.upgrade()).collect()
    }

    pub fn saw(&self, version: &str) {
        self.saw_number(version.parse().unwrap_or_default());
    }

    pub fn saw_number(&self, version: u64) {
        self.highest_version.fetch_max(version, Relaxed);
    }

    /// A watch has lost the server, and etcd may be restored before the server is back. Nothing is written
    /// until a restore is ruled out. Every watch restarts, since the `first` watch may be failing alone.
    pub fn begin_outage(&self, first: &Store) {
        let mut outages = self.outages.lock();
        if outages.began.is_none() {
            (outages.began, outages.was_unreachable) = (Some(Instant::now()), false);
            for store in self.others(first) {
                store.restart.notify_one();
            }
        }
    }

    pub fn note_unreachable(&self) {
        self.outages.lock().was_unreachable = true;
    }

    /// Whether a watch may go on from its version. The check also ends an outage that was only a
    /// blip: the outage was short, something always answered, and the server's `current` version
    /// has not gone back.
    pub async fn may_resume(
        &self,
        current: impl Future<Output = Result<Option<String>, Failure>>,
    ) -> Result<bool, Failure> {
        let is_blip = |outage: &Outages| {
            outage.began.map(|began| !outage.was_unreachable && began.elapsed() < LONGEST_BLIP)
        };
        let _turn = self.asking.lock().await;
        let so_far = is_blip(&self.outages.lock());
        if so_far != Some(true) {
            return Ok(so_far.is_none());
        }
        let current = current.await?.and_then(|text| text.parse::<u64>().ok());
        let mut outages = self.outages.lock();
        if is_blip(&outages) == Some(true) && current >= Some(self.highest_version.load(Relaxed)) {
            outages.began = None;
        }
        Ok(outages.began.is_none())
    }

    /// Ends any outage. Called when the list of `first` is complete, and before anyone can read that list.
    ///
    /// A pass that saw some kinds from before a restore and some from after would undo the restore,
    /// so no list from before is read again.
    pub fn listed(&self, first: &Store, version: &str) {
        let mut outages = self.outages.lock();
        if outages.began.take().is_some() {
            for store in self.others(first) {
                store.list_again();
            }
            outages.last_ended = Some(Instant::now());
            self.highest_version.store(0, Relaxed);
        }
        self.saw(version);
    }

    pub fn last_outage_ended(&self) -> Option<Instant> {
        self.outages.lock().last_ended
    }

    pub fn has_had_outage_since(&self, time: Instant) -> bool {
        let outages = self.outages.lock();
        outages.began.is_some() || outages.last_ended.is_some_and(|ended| time < ended)
    }

    fn others(&self, store: &Store) -> Vec<Arc<Store>> {
        let stores = self.by_place.lock();
        let all = stores.values().flatten().map(|(_, other)| other);
        all.filter(|other| !std::ptr::eq(other.as_ptr(), store)).filter_map(Weak::upgrade).collect()
    }
}
