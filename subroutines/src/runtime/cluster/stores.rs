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
    last_outage_ended: Mutex<Option<Instant>>,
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

    /// Called when the list of `first` is in, and before anyone can read it. Its last try had failed
    /// at `failed_at`.
    ///
    /// etcd may have been restored meanwhile. A pass that saw some kinds from before that and some
    /// from after would undo the restore, so no list from before is read again.
    pub fn end_outage(&self, first: &Store, failed_at: Instant) {
        let all: Vec<_> = self.by_scope.lock().values().filter_map(Weak::upgrade).collect();
        for store in all.iter().filter(|store| !std::ptr::eq(&***store, first)) {
            store.list_again_unless_listed_since(failed_at);
        }
        let mut ended = self.last_outage_ended.lock();
        if ended.is_none_or(|ended| ended < failed_at) {
            *ended = Some(Instant::now());
        }
    }

    pub fn last_outage_ended(&self) -> Option<Instant> {
        *self.last_outage_ended.lock()
    }
}
