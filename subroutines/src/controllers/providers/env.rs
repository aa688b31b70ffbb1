//! What every subroutine of a Provider or a ManagedProvider is given.

use std::sync::Arc;

use parking_lot::Mutex;
use platform_mesh_api::Reason;

use crate::controllers::Context;
use crate::kcp::Session;
use crate::model::provider::{ProviderOwner, ProviderRecord, RECORD_ANNOTATION};
use crate::object::{Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::apply::Applier;
use crate::runtime::cluster::Cluster;

pub(super) struct ProviderEnv<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    pub kcp: Session<'a>,
    /// The cluster or the workspace that holds the object.
    pub home: &'a Arc<Cluster>,
    pub kind: Kind,
    /// The object, as it was when the pass began.
    pub live: &'a Arc<Live>,
    pub owner: ProviderOwner,
    pub inventory: Mutex<ProviderRecord>,
}

impl ProviderEnv<'_> {
    pub fn recorded(&self) -> ProviderRecord {
        self.inventory.lock().clone()
    }

    /// Writes the record, if `change` changes it.
    pub async fn record(&self, change: impl FnOnce(&mut ProviderRecord)) -> Result<(), Blocked> {
        let mut record = self.recorded();
        change(&mut record);
        if record != *self.inventory.lock() {
            let text = serde_json::to_string(&record).map_err(|error| {
                Blocked::new(Reason::Error, format!("cannot write the inventory: {error}"))
            })?;
            self.applier
                .set_annotation(self.home, self.kind, self.live, (RECORD_ANNOTATION, &text))
                .await?;
            *self.inventory.lock() = record;
        }
        Ok(())
    }

    /// `Ok` also if the object does not exist.
    pub fn check_is_ours(&self, kind: Kind, live: Option<&Live>) -> Result<(), Blocked> {
        match live.and_then(|live| self.owner.objection(kind, live)) {
            Some(objection) => Err(self.applier.conflict(objection)),
            None => Ok(()),
        }
    }

    pub fn owns(&self, kind: Kind, live: &Live) -> bool {
        self.owner.objection(kind, live).is_none()
    }
}
