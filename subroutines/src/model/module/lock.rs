//! Who holds the lock on a state.

use k8s_openapi::api::coordination::v1::Lease;
use serde::{Deserialize, Serialize};

use crate::base::clipped;

/// The annotation of the Lease in which OpenTofu describes the holder.
pub(crate) const LOCK_INFO: &str = "app.terraform.io/lock-info";

/// The lock's holder in OpenTofu's own format, so that OpenTofu's messages name our runs like any other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct LockInfo {
    #[serde(rename = "ID")]
    pub id: String,
    pub operation: String,
    /// `user@hostname`
    pub who: String,
    pub created: String,
}

impl LockInfo {
    /// `None` if the lock is free.
    pub fn of_lease(lease: &Lease) -> Option<Self> {
        let id = lease.spec.as_ref()?.holder_identity.clone()?;
        let info = lease.metadata.annotations.as_ref().and_then(|all| all.get(LOCK_INFO));
        Some(Self { id, ..info.and_then(|v| serde_json::from_str(v).ok()).unwrap_or_default() })
    }

    /// The holder that OpenTofu names when it cannot get the lock of any backend.
    pub fn in_diagnostics(text: &str) -> Option<Self> {
        let (_, info) =
            text.split_once("Error acquiring the state lock")?.1.split_once("Lock Info:")?;
        let field = |name: &str| {
            let value = info.lines().find_map(|line| line.trim().strip_prefix(name));
            value.unwrap_or_default().trim().to_owned()
        };
        let [id, operation, who, created] = ["ID:", "Operation:", "Who:", "Created:"].map(field);
        Some(Self { id, operation, who, created })
    }

    /// The Job whose Pod holds the lock, if that Job is `job` or an earlier run of the same record. A Pod's
    /// hostname is its name.
    pub fn job_up_to(&self, job: &str) -> Option<&str> {
        fn parts(job: &str) -> Option<((&str, &str), u64)> {
            let (rest, series) = job.rsplit_once('-')?;
            let (module, number) = rest.rsplit_once('-')?;
            Some(((module, series), number.parse().ok()?))
        }
        let (holder, _suffix) = self.who.rsplit_once('@')?.1.rsplit_once('-')?;
        let ((theirs, their_number), (ours, our_number)) = (parts(holder)?, parts(job)?);
        (theirs == ours && their_number <= our_number).then_some(holder)
    }

    pub fn message(&self) -> String {
        let [id, who, created] = [&self.id, &self.who, &self.created]
            .map(|s| if s.is_empty() { "(unknown)".into() } else { clipped(s.clone(), 100) });
        format!("the state is locked by {who} since {created}, with the lock id {id}")
    }
}
