//! How the PlatformMesh controller tells the Resource controller which releases belong to a platform.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::profile::ReleaseIndex;
use crate::object::Key;
use crate::runtime::cluster::Signal;

/// The releases of each PlatformMesh, by its latest valid input.
#[derive(Default)]
pub(super) struct ReleaseIndexes {
    by_mesh: Mutex<BTreeMap<Key, Arc<ReleaseIndex>>>,
    pub changed: Arc<Signal>,
}

impl ReleaseIndexes {
    pub fn all(&self) -> BTreeMap<Key, Arc<ReleaseIndex>> {
        self.by_mesh.lock().clone()
    }

    pub fn get(&self, mesh: &Key) -> Option<Arc<ReleaseIndex>> {
        self.by_mesh.lock().get(mesh).cloned()
    }

    /// Without an `index`, what is known of the PlatformMesh stays.
    pub fn publish(&self, mesh: &Key, index: Option<Arc<ReleaseIndex>>) {
        if let Some(index) = index
            && self.by_mesh.lock().insert(mesh.clone(), index.clone()) != Some(index)
        {
            self.changed.trigger_debounced();
        }
    }

    /// Signals a change also if the PlatformMesh had no index, since Resources beside it have waited for one.
    pub fn remove(&self, mesh: &Key) {
        self.by_mesh.lock().remove(mesh);
        self.changed.trigger_debounced();
    }
}
