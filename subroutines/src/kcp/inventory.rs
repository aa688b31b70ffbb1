//! The record of what was made in and around kcp. Each object is entered before it is written and
//! struck out after it is gone, so no crash can orphan one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Address, Admin, Secret, Session};
use crate::apply::Halt;
use crate::names::shortened;
use crate::object::{Key, Kind, ObjectRef};

pub(super) const SUFFIX: &str = "-kcp-inventory";
const KEY: &str = "inventory.json";

/// Objects, by what asked for them.
pub(crate) type Section<K> = BTreeMap<K, BTreeSet<Address>>;

/// This is a stored format: add only fields that have a default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Inventory {
    /// By file, or by the key of the spec.
    pub setup: Section<String>,
    pub features: Section<String>,
    /// By the connection's Secret, which is on record too.
    pub connections: Section<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
}

/// A restart of kcp that is not finished.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Restart {
    /// It must follow the write of the new CA.
    Due,
    /// These Pods, by UID, ran when the new CA was written.
    Pods(Vec<String>),
}

impl Session<'_> {
    fn inventory_key(self) -> Key {
        Key::new(self.mesh.namespace(), &(shortened(self.mesh.name(), 253 - SUFFIX.len()) + SUFFIX))
    }

    /// A record that is lost or damaged reads as empty, which deletes nothing.
    pub async fn inventory(self) -> Result<Inventory, Halt> {
        let text =
            self.find_secret(self.inventory_key()).await?.and_then(|secret| secret.find(KEY));
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    /// Writes the record, if `change` changes it.
    pub async fn record(self, change: impl FnOnce(&mut Inventory)) -> Result<Inventory, Halt> {
        let before = self.inventory().await?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let text = serde_json::to_string(&after).unwrap_or_default();
            let secret = Secret::object(&self.inventory_key(), &[(KEY, &text)]);
            self.applier.apply(&self.context.runtime, &secret).await?;
        }
        Ok(after)
    }

    /// For the end of a PlatformMesh: deletes the record once nothing on it is left to remove.
    pub async fn close_inventory(self) -> Result<(), Halt> {
        let Inventory { features, connections, .. } = self.inventory().await?;
        if !features.is_empty() || !connections.is_empty() {
            return Ok(());
        }
        let target = ObjectRef { kind: Kind::SECRET, key: self.inventory_key() };
        self.applier.remove(&self.context.runtime, &target).await
    }
}

/// Adds `more` to a section.
pub(crate) fn extend<K: Ord + Clone>(section: &mut Section<K>, more: &Section<K>) {
    for (source, addresses) in more {
        section.entry(source.clone()).or_default().extend(addresses.iter().cloned());
    }
}

/// Whether any source of a section has this object.
pub(crate) fn holds<K>(section: &Section<K>, address: &Address) -> bool {
    section.values().flatten().any(|held| held.identity() == address.identity())
}

impl Admin<'_> {
    /// Whether an object on record still exists and is ours.
    pub async fn remains(&self, address: &Address) -> Result<bool, Halt> {
        if self.phase(&address.workspace).await?.is_none() {
            return Ok(false);
        }
        Ok(self.find(address).await?.is_some_and(|live| self.session.applier.owns(&live)))
    }
}
