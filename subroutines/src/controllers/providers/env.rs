//! What every subroutine of a Provider or a ManagedProvider is given.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::controllers::Context;
use crate::delivery::TargetAccess;
use crate::kcp::Session;
use crate::model::provider::{ProviderOwner, ProviderRecord, RECORD_ANNOTATION};
use crate::object::{Kind, Live, Owner};
use crate::runtime::cluster::Cluster;
use crate::runtime::{Applier, Blocked, Subject};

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
            let text = serde_json::to_string(&record)
                .map_err(|error| Blocked::error(format!("cannot write the inventory: {error}")))?;
            self.applier
                .set_annotation(self.home, self.kind, self.live, (RECORD_ANNOTATION, &text))
                .await?;
            *self.inventory.lock() = record;
        }
        Ok(())
    }

    /// Reads a ManagedProvider's sources, releases and OCM objects.
    pub fn access(&self) -> TargetAccess<'_> {
        TargetAccess {
            applier: self.applier,
            target: &self.context.provider_target,
            ocm: self.home,
            tenant: None,
        }
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { cluster: self.home, kind: self.kind, live: self.live }
    }

    /// Returns `Ok` also if the object does not exist.
    pub fn check_is_ours(&self, kind: Kind, live: Option<&Live>) -> Result<(), Blocked> {
        let Some(live) = live else { return Ok(()) };
        self.applier.check_is_ours(&kind.at(&live.key), &self.owner.owner_of(kind, live))
    }

    pub fn owns(&self, kind: Kind, live: &Live) -> bool {
        self.owner.owner_of(kind, live) == Owner::Us
    }
}
