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
    /// By kind and namespace, so that a write need not look at every watch.
    by_place: Mutex<HashMap<(Kind, Option<String>), ScopedStores>>,
    outages: Mutex<Outages>,
    highest_version: AtomicU64,
    /// Held by the watch that asks whether the others may resume.
    asking: tokio::sync::Mutex<()>,
    /// The watch that holds it stays short. A proxy answers pings also while the server behind it
    /// hangs, and only a request shows that.
    pub sentinel: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Outages {
    began: Option<Instant>,
    /// Whether a request has got no answer at all since then.
    was_unreachable: bool,
    last_ended: Option<Instant>,
}

impl Stores {
    pub fn get_or_start(&self, scope: &Scope, start: impl FnOnce() -> Arc<Store>) -> Arc<Store> {
        let mut stores = self.by_place.lock();
        let place = (scope.kind, scope.namespace.clone());
        let here = stores.get(&place).into_iter().flatten();
        let known = here.filter(|(it, _)| it == scope).find_map(|(_, it)| it.upgrade());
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

    /// Those that may hold this object.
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

    /// A watch has lost the server, and etcd may be restored before it is back. Nothing is written
    /// until that is known. Every watch tries, since this one may be failing alone.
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

    /// Whether a watch may go on from its version. That also ends an outage which was only a blip:
    /// one that was short, in which something always answered, and after which the server's `current`
    /// version has not gone back.
    pub async fn may_resume(
        &self,
        current: impl Future<Output = Result<Option<String>, Failure>>,
    ) -> Result<bool, Failure> {
        let is_blip = |it: &Outages| {
            it.began.map(|began| !it.was_unreachable && began.elapsed() < LONGEST_BLIP)
        };
        let _turn = self.asking.lock().await;
        let so_far = is_blip(&self.outages.lock());
        if so_far != Some(true) {
            return Ok(so_far.is_none());
        }
        let current = current.await?.and_then(|it| it.parse::<u64>().ok());
        let mut outages = self.outages.lock();
        if is_blip(&outages) == Some(true) && current >= Some(self.highest_version.load(Relaxed)) {
            outages.began = None;
        }
        Ok(outages.began.is_none())
    }

    /// Called when the list of `first` is in, and before anyone can read it. It ends any outage.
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
