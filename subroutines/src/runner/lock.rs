//! The lock of the default backend. The runner holds the lock from its check of the state to the
//! snapshot after an apply, and not only during each command, so that nobody gets in between.

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::{Value, json};

use super::RunStep;
use super::namespace::RunNamespace;
use crate::base::Digest;
use crate::model::module::{LOCK_INFO, LockInfo, RunResult};
use crate::object::{DesiredObject, ObjectRef};

pub(super) struct StateLock<'a> {
    namespace: &'a RunNamespace,
    lease: ObjectRef,
    own: LockInfo,
}

impl<'a> StateLock<'a> {
    pub fn new(namespace: &'a RunNamespace, lease: ObjectRef, pod: &str) -> Self {
        let own = LockInfo {
            id: Digest::of(pod).to_string(),
            operation: "OperationTypeApply".into(),
            who: format!("runner@{pod}"),
            created: Timestamp::now().to_string(),
        };
        Self { namespace, lease, own }
    }

    pub async fn take(&self) -> RunStep<()> {
        // The Lease is read again after each write, whose answer may have been lost.
        loop {
            let written = match self.read().await? {
                Some((_, Some(holder))) if holder.id == self.own.id => return Ok(()),
                Some((_, Some(holder))) => return Err(RunResult::Locked(holder.message())),
                Some((version, None)) => self.write(version, Some(&self.own)).await,
                None => {
                    self.namespace
                        .create(&DesiredObject::new(self.lease.clone(), held_by(Some(&self.own))))
                        .await
                }
            };
            written.map_err(RunResult::Failed)?;
        }
    }

    pub async fn release(&self) -> RunStep<()> {
        while let Some((version, Some(holder))) = self.read().await?
            && holder.id == self.own.id
        {
            self.write(version, None).await.map_err(RunResult::Failed)?;
        }
        Ok(())
    }

    async fn read(&self) -> RunStep<Option<(u64, Option<LockInfo>)>> {
        let Some(live) = self.namespace.get(&self.lease).await.map_err(RunResult::Failed)? else {
            return Ok(None);
        };
        let lease: Lease = live.decode().map_err(RunResult::Failed)?;
        Ok(Some((live.version, LockInfo::of_lease(&lease))))
    }

    async fn write(&self, version: u64, holder: Option<&LockInfo>) -> Result<bool, String> {
        let mut patch = held_by(holder);
        patch["metadata"]["resourceVersion"] = version.to_string().into();
        self.namespace.patch(&self.lease, patch).await
    }
}

fn held_by(holder: Option<&LockInfo>) -> Value {
    json!({
        "metadata": {"annotations": {LOCK_INFO: holder.map(|info| json!(info).to_string())}},
        "spec": {"holderIdentity": holder.map(|info| &info.id)},
    })
}
