//! Which of a controller's objects holds something that two of them ask for.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::{Kind, Live, ObjectRef, manager_of};

/// Every object of a controller's kind.
#[derive(Clone, Default)]
pub struct Peers {
    objects: Option<(Kind, Arc<[Arc<Live>]>)>,
    /// The index is built on first use. Most passes meet no object that a peer has written.
    by_manager: OnceLock<HashMap<String, Arc<Live>>>,
}

impl Peers {
    pub fn new(kind: Kind, all: Arc<[Arc<Live>]>) -> Self {
        Self { objects: Some((kind, all)), by_manager: OnceLock::new() }
    }

    pub fn all(&self) -> &[Arc<Live>] {
        self.objects.as_ref().map_or(&[], |(_, all)| all)
    }

    /// The peer that holds `live`, unless that peer's field manager is `own`.
    ///
    /// The first peer to write an object holds the object for as long as that peer exists. Two peers can have
    /// written an object only after a peer was deleted and made again, and then the older peer holds it.
    pub(crate) fn other_holder(&self, live: &Live, own: &str) -> Option<ObjectRef> {
        let (kind, all) = self.objects.as_ref()?;
        live.managers_for(*kind).find(|manager| *manager != own)?;
        let by_manager = self.by_manager.get_or_init(|| {
            all.iter().map(|peer| (manager_of(*kind, &peer.key), peer.clone())).collect()
        });
        let writers =
            live.managers_for(*kind).filter_map(|manager| by_manager.get_key_value(manager));
        let (manager, holder) = writers.min_by_key(|(_, peer)| (&peer.created, &peer.key))?;
        (manager != own).then(|| kind.at(&holder.key))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Key;

    const KIND: Kind = Kind::CONFIG_MAP;

    fn manager(kind: Kind, name: &str) -> String {
        manager_of(kind, &Key::new("ns", name))
    }

    /// Who holds an object of these managers against `young`. The peers are `old` and `young`.
    fn holder(managers: &[String]) -> Option<String> {
        let live = |metadata| Arc::new(Live::from_value(&json!({"metadata": metadata})).unwrap());
        let peer =
            |name, time| live(json!({"namespace": "ns", "name": name, "creationTimestamp": time}));
        let peers = Peers::new(KIND, [peer("young", "2026"), peer("old", "2025")].into());
        let entries: Vec<_> = managers.iter().map(|name| json!({"manager": name})).collect();
        let object = live(json!({"managedFields": entries}));
        Some(peers.other_holder(&object, &manager(KIND, "young"))?.key.name().to_owned())
    }

    #[test]
    fn the_oldest_writer_that_still_exists_holds_an_object() {
        let [old, young, gone] = ["old", "young", "gone"].map(|name| manager(KIND, name));
        assert_eq!(holder(&[young.clone(), old]).as_deref(), Some("old"));
        assert_eq!(holder(&[young, gone]), None);
    }

    #[test]
    fn an_object_of_the_same_name_and_another_kind_is_no_peer() {
        assert_eq!(holder(&[manager(Kind::SECRET, "old")]), None);
    }
}
