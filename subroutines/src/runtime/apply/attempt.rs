//! One write, from the permission to the record of how the write has ended.

use std::time::Instant;

use super::applier::{Applier, Mode};
use super::breaker::{ClusterObjectRef, Permission};
use crate::base::Digest;
use crate::runtime::Blocked;
use crate::runtime::cluster::Failure;

/// A write that may start.
pub(super) struct WriteAttempt<'a> {
    applier: &'a Applier,
    object: ClusterObjectRef,
    digest: Digest,
}

impl Applier {
    /// Asks the mode and the loop breaker whether a write may start. `digest` identifies what is written,
    /// `drift` says why, and `other_manager` has caused the drift.
    pub(super) fn attempt(
        &self,
        object: ClusterObjectRef,
        digest: Digest,
        drift: &str,
        other_manager: Option<&str>,
    ) -> Result<WriteAttempt<'_>, Blocked> {
        let target = &object.1;
        if self.mode() == Mode::Observe {
            let message = format!("{target} is not written while suspended, and {drift}");
            return Err(Blocked::suspended(message));
        }
        let other = other_manager.map(|name| format!("field manager {name:?}"));
        let other = other.as_deref().unwrap_or("a webhook or another writer");
        let conflict = format!("{other} keeps undoing the writes to {target}: {drift}");
        let permission = self.breaker.lock().ask(&object, digest, &conflict, Instant::now());
        let (until, blocked) = match permission {
            Permission::Write => return Ok(WriteAttempt { applier: self, object, digest }),
            Permission::Conflict { until } => (until, self.conflict(conflict)),
            Permission::Failing { until, failure } => (until, failure.into()),
        };
        self.reader.signal().wake_at(until);
        Err(blocked)
    }
}

impl WriteAttempt<'_> {
    /// Tells the loop breaker the `result`. A failure gets `context` before its message, and is retried.
    pub fn end<T>(self, result: Result<T, Failure>, context: String) -> Result<T, Blocked> {
        let Self { applier, object, digest } = self;
        let failure = match result {
            Ok(answer) => {
                applier.breaker.lock().wrote(object, digest, Instant::now());
                return Ok(answer);
            }
            Err(failure) => failure.context(context),
        };
        tracing::warn!(%failure, "a write failed, and will be tried again");
        let retry_at =
            applier.breaker.lock().failed(object, digest, failure.clone(), Instant::now());
        applier.reader.signal().wake_at(retry_at);
        Err(failure.into())
    }
}
