//! The record of what was made in and around kcp. Each object is entered before it is written and
//! struck out after it is gone, so no crash can orphan an object.

use serde::Deserialize;

use super::secret::Secret;
use super::{Admin, Session};
use crate::base::shortened;
use crate::model::kcp::Address;
use crate::model::kcp::inventory::{Inventory, InventoryFormat, SUFFIX};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::Blocked;

const KEY: &str = "inventory.json";

impl Session<'_> {
    fn inventory_key(self) -> Key {
        Key::new(
            self.owner.namespace(),
            &(shortened(self.owner.name(), 253 - SUFFIX.len()) + SUFFIX),
        )
    }

    /// A record that is lost starts empty, which deletes nothing. A damaged record is an error, so
    /// that the record is not overwritten.
    pub async fn inventory(self) -> Result<Inventory, Blocked> {
        let key = self.inventory_key();
        let Some(secret) = self.find_secret(key.clone()).await? else {
            return Ok(Inventory::default());
        };
        let damaged = || {
            let message = format!(
                "Secret {key} is damaged. Restore that Secret, or delete it to start a new inventory"
            );
            Blocked::error(message)
        };
        #[derive(Deserialize)]
        struct OnlyFormat {
            #[serde(default)]
            format: InventoryFormat,
        }
        let text = secret.text(KEY).map_err(|_| damaged())?;
        let OnlyFormat { format } = serde_json::from_str(&text).map_err(|_| damaged())?;
        if format > InventoryFormat::CURRENT {
            let message = format!(
                "Secret {key} is left alone, because it has format {}; upgrade the operator",
                format.0
            );
            return Err(Blocked::error(message));
        }
        serde_json::from_str(&text).map_err(|_| damaged())
    }

    /// Writes the record, if `change` changes it.
    pub async fn record(self, change: impl FnOnce(&mut Inventory)) -> Result<Inventory, Blocked> {
        let before = self.inventory().await?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            let text = serde_json::to_string(&after)
                .map_err(|error| Blocked::error(format!("cannot write the inventory: {error}")))?;
            let secret = Secret::object(&self.inventory_key(), &[(KEY, &text)]);
            self.applier.apply(self.runtime, &secret).await?;
        }
        Ok(after)
    }

    /// For the end of a PlatformMesh: deletes the record once nothing on it is left to remove.
    pub async fn close_inventory(self) -> Result<(), Blocked> {
        let Inventory { features, connections, .. } = self.inventory().await?;
        if !features.is_empty() || !connections.is_empty() {
            return Ok(());
        }
        let target = ObjectRef { kind: Kind::SECRET, key: self.inventory_key() };
        self.applier.remove(self.runtime, &target).await
    }
}

impl Admin<'_> {
    /// Whether an object on record still exists and is ours.
    pub async fn remains(&self, address: &Address) -> Result<bool, Blocked> {
        if self.phase(&address.workspace).await?.is_none() {
            return Ok(false);
        }
        Ok(self.find(address).await?.is_some_and(|live| self.session.applier.owns(&live)))
    }
}
