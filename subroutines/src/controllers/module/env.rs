//! What every subroutine of a Module is given, and the Module's record.

use std::any::Any;
use std::sync::Arc;

use jiff::Timestamp;
use platform_mesh_api::{ModuleStatus, RESTORE_STATE_ANNOTATION, Reason};

use crate::controllers::Context;
use crate::model::module::{ModuleObjects, ModuleRecord};
use crate::object::{Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::apply::{Applier, Event};
use crate::runtime::cluster::{Cluster, Failure, Summarised};

pub(super) struct ModuleEnv<'a> {
    pub context: &'a Context,
    pub applier: &'a Applier,
    /// The one with Flux, whose sources are beside the Module.
    pub cluster: &'a Arc<Cluster>,
    pub live: &'a Live,
    pub objects: ModuleObjects<'a>,
    pub now: Timestamp,
}

impl ModuleEnv<'_> {
    /// Every Module has several objects, some of them large. So none has a watch of its own.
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

    pub async fn tell(&self, event: Event) {
        if !event.is_warning {
            tracing::info!(reason = event.reason, "{}", event.message);
        }
        self.applier.record_event(self.cluster, Kind::MODULE, self.live, &event).await;
    }
}

/// The record as it is stored. A change counts only once it is written.
pub(super) struct StoredRecord {
    record: ModuleRecord,
    secret: Arc<Live>,
}

impl StoredRecord {
    pub async fn load(env: &ModuleEnv<'_>, status: &ModuleStatus) -> Result<Self, Blocked> {
        if let Some(found) = env.summary(&env.objects.record(), ModuleRecord::read).await? {
            let record = Result::clone(&found.content).map_err(|why| env.applier.conflict(why))?;
            return Ok(Self { record, secret: found.metadata });
        }
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| Blocked::new(Reason::Error, format!("cannot make a salt: {error}")))?;
        let restore = env.live.annotation(RESTORE_STATE_ANNOTATION).map(|it| it.trim().into());
        let salt = format!("{:032x}", u128::from_be_bytes(random));
        let record = ModuleRecord::new(salt, status.state.clone(), restore);
        let secret =
            env.applier.put_secret(env.cluster, &record.secret(&env.live.key), None).await?;
        Ok(Self { record, secret })
    }

    pub fn get(&self) -> &ModuleRecord {
        &self.record
    }

    pub async fn replace(
        &mut self,
        env: &ModuleEnv<'_>,
        record: ModuleRecord,
    ) -> Result<(), Blocked> {
        let secret = record.secret(&env.live.key);
        self.secret = env.applier.put_secret(env.cluster, &secret, Some(&self.secret)).await?;
        self.record = record;
        Ok(())
    }

    pub async fn change(
        &mut self,
        env: &ModuleEnv<'_>,
        change: impl FnOnce(&mut ModuleRecord),
    ) -> Result<(), Blocked> {
        let mut record = self.record.clone();
        change(&mut record);
        self.replace(env, record).await
    }
}
