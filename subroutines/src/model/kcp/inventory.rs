//! The record of what was made in and around kcp.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Account, Address};
use crate::object::Key;

/// The suffix of the name of the inventory's Secret.
pub(crate) const SUFFIX: &str = "-kcp-inventory";

/// Objects, by what asked for them.
pub(crate) type InventorySection<K> = BTreeMap<K, BTreeSet<Address>>;

/// This is a stored format: add only fields that have a default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Inventory {
    pub format: InventoryFormat,
    /// By file, or by the key of the spec.
    pub setup: InventorySection<String>,
    pub features: InventorySection<String>,
    /// By the connection's Secret, which is on record too.
    pub connections: InventorySection<Key>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// By [`Account::series`], the newest generation whose tokens must never work again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub revoked: BTreeMap<String, u32>,
}

impl Inventory {
    pub fn revoke(&mut self, account: &Account) {
        let newest = self.revoked.entry(account.series()).or_default();
        *newest = account.generation.max(*newest);
    }
}

/// The version of the stored format. An inventory without the field has format 1.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct InventoryFormat(pub u32);

impl InventoryFormat {
    pub const CURRENT: Self = Self(1);
}

impl Default for InventoryFormat {
    fn default() -> Self {
        Self(1)
    }
}

/// A restart of kcp that is not finished.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Restart {
    /// The restart must follow the write of the new CA.
    Due,
    /// These Pods, by UID, ran when the new CA was written.
    Pods(Vec<String>),
}

pub(crate) fn extend<K: Ord + Clone>(
    section: &mut InventorySection<K>,
    more: &InventorySection<K>,
) {
    for (source, addresses) in more {
        section.entry(source.clone()).or_default().extend(addresses.iter().cloned());
    }
}

/// Whether any source of a section has this object.
pub(crate) fn holds<K>(section: &InventorySection<K>, address: &Address) -> bool {
    section.values().flatten().any(|held| held.identity() == address.identity())
}
