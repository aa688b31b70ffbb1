//! The watches of one cluster, and what an outage does to them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;

use super::Scope;
use super::store::Store;
use crate::object::Kind;

#[derive(Default)]
pub(super) struct Stores {
    by_scope: Mutex<HashMap<Scope, Weak<Store>>>,
    outages: Mutex<Outages>,
}

#[derive(Default)]
struct Outages {
    is_under_way: bool,
    last_ended: Option<Instant>,
}

impl Stores {
    pub fn get_or_start(&self, scope: &Scope, start: impl FnOnce() -> Arc<Store>) -> Arc<Store> {
        let mut stores = self.by_scope.lock();
        stores.get(scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let store = start();
            stores.retain(|_, store| store.strong_count() > 0);
            stores.insert(scope.clone(), Arc::downgrade(&store));
            store
        })
    }

    pub fn of_kind(&self, kind: Kind) -> Vec<Arc<Store>> {
        let stores = self.by_scope.lock();
        let of_kind = stores.iter().filter(|(scope, _)| scope.kind == kind);
        of_kind.filter_map(|(_, store)| store.upgrade()).collect()
    }

    /// A watch has lost the server, and etcd may be restored before it is back. Nothing is written
    /// until some list has come in. Every watch tries, since this one may be failing alone.
    pub fn begin_outage(&self, first: &Store) {
        if !std::mem::replace(&mut self.outages.lock().is_under_way, true) {
            for store in self.others(first) {
                store.restart.notify_one();
            }
        }
    }

    /// Called when the list of `first` is in, and before anyone can read it.
    ///
    /// A pass that saw some kinds from before a restore and some from after would undo the restore,
    /// so no list from before is read again.
    pub fn end_any_outage(&self, first: &Store) {
        let mut outages = self.outages.lock();
        if outages.is_under_way {
            for store in self.others(first) {
                store.list_again();
            }
            *outages = Outages { is_under_way: false, last_ended: Some(Instant::now()) };
        }
    }

    pub fn last_outage_ended(&self) -> Option<Instant> {
        self.outages.lock().last_ended
    }

    pub fn has_had_outage_since(&self, time: Instant) -> bool {
        let outages = self.outages.lock();
        outages.is_under_way || outages.last_ended.is_some_and(|ended| time < ended)
    }

    fn others(&self, store: &Store) -> Vec<Arc<Store>> {
        let stores = self.by_scope.lock();
        let others = stores.values().filter(|other| !std::ptr::eq(other.as_ptr(), store));
        others.filter_map(Weak::upgrade).collect()
    }
}
