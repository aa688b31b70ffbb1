//! What every subroutine of a Module is given.

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;

use crate::controllers::Context;
use crate::model::module::ModuleObjects;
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

    /// Deletes one of the operator's own Secrets, if it exists.
    pub async fn delete_secret(&self, name: &str) -> Result<(), Blocked> {
        if let Some(secret) = self.summary(&self.objects.named(Kind::SECRET, name), |_| ()).await? {
            self.applier.delete_quietly(self.cluster, Kind::SECRET, &secret.metadata).await?;
        }
        Ok(())
    }

    pub fn subject(&self) -> Subject<'_> {
        Subject { cluster: self.cluster, kind: Kind::MODULE, live: self.live }
    }

    pub async fn tell(&self, event: Event) {
        self.applier.record_event(self.subject(), &event).await;
    }
}
