//! A Module's record in its Secret.

use std::sync::Arc;

use platform_mesh_api::{ModuleStatus, RESTORE_STATE_ANNOTATION};

use super::env::ModuleEnv;
use crate::model::module::ModuleRecord;
use crate::object::Live;
use crate::runtime::Blocked;

/// The record as it is stored. A change counts only once the Secret is written.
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
            .map_err(|error| Blocked::error(format!("cannot make a salt: {error}")))?;
        let restore = env.live.annotation(RESTORE_STATE_ANNOTATION).map(|text| text.trim().into());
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
