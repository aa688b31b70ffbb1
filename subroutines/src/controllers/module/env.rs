//! What every subroutine of a Module is given.

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;

use super::queue::QueuePlace;
use crate::controllers::Context;
use crate::model::module::{ModuleObjects, Snapshot};
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::cluster::{Cluster, Failure, Summarised};
use crate::runtime::{Applier, Blocked, Event, Subject};

pub(super) struct ModuleEnv<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    /// The cluster with Flux, which has the Module and its source.
    pub cluster: &'a Arc<Cluster>,
    pub live: &'a Live,
    pub objects: ModuleObjects<'a>,
    pub now: Timestamp,
    pub place: &'a QueuePlace,
    /// Every Module that the operator sees.
    pub all: &'a [Arc<Live>],
}

impl ModuleEnv<'_> {
    /// Every Module has several objects, some of them large, so no object has a watch of its own.
    pub async fn summary<T: Any + Send + Sync>(
        &self,
        target: &ObjectRef,
        make: impl FnOnce(&Live) -> T,
    ) -> Result<Option<Summarised<T>>, Failure> {
        self.applier.reader.summary(self.cluster, target, make).await
    }

    /// Deletes one of the operator's own Secrets, if it exists, and the further parts of a snapshot.
    pub async fn delete_secret(&self, name: &str) -> Result<(), Blocked> {
        let parts = |live: &Live| Vec::from_iter(Snapshot::further_parts(live).map(String::from));
        let find =
            async |name: &str| self.summary(&self.objects.named(Kind::SECRET, name), parts).await;
        let Some(secret) = find(name).await? else { return Ok(()) };
        for part in secret.content.iter() {
            if let Some(part) = find(part).await? {
                self.applier.delete_quietly(self.cluster, Kind::SECRET, &part.metadata).await?;
            }
        }
        self.applier.delete_quietly(self.cluster, Kind::SECRET, &secret.metadata).await.map(drop)
    }

    /// Whether the Module's run may start now. Otherwise the run is queued.
    pub fn take_turn(&self) -> bool {
        let handled = self.all.iter().filter(|module| self.context.handles(module));
        self.place.take_turn(handled.map(|module| &module.key))
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { cluster: self.cluster, kind: Kind::MODULE, live: self.live }
    }

    pub async fn tell(&self, event: Event) {
        self.applier.record_event(self.subject(), &event).await;
    }
}
