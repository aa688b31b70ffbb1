//! Which PlatformMesh an object belongs to, when two want it.

use std::sync::Arc;

use crate::object::{Key, Live, manager_of};

/// Every PlatformMesh that exists.
#[derive(Clone, Default)]
pub(crate) struct Peers(pub Arc<[Arc<Live>]>);

impl Peers {
    /// The PlatformMesh that holds `live`, if that is not the one whose manager is `own`.
    ///
    /// The first to write an object holds it for as long as it exists. Both can have written it
    /// only after one was deleted and made again, and then the older one holds it.
    pub fn other_holder(&self, live: &Live, own: &str) -> Option<&Key> {
        live.platform_managers().find(|manager| *manager != own)?;
        let writers = self.0.iter().filter(|peer| live.has_manager(&manager_of(&peer.key)));
        let holder = writers.min_by_key(|peer| (&peer.created, &peer.key))?;
        (manager_of(&holder.key) != own).then_some(&holder.key)
    }
}
