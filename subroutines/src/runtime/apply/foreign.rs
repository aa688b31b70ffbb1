//! Writes to an object that someone else has made, and of which only a summary is cached.

use std::sync::Arc;

use super::applier::{Applier, on_cluster};
use crate::base::Digest;
use crate::object::{ControllerRequest, Live, ObjectRef};
use crate::runtime::blocked::Blocked;
use crate::runtime::cluster::{Cluster, Failure, Fault};

pub(crate) enum ForeignRefusal {
    /// The operator's role lacks the verb.
    Forbidden,
    Other(Blocked),
}

impl Applier {
    /// Sends the patch that `request` makes for the object with this `uid`. An object that is gone needs none.
    pub async fn patch_foreign(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        uid: &str,
        request: impl FnOnce(&Live) -> ControllerRequest,
    ) -> Result<(), ForeignRefusal> {
        self.write_foreign(cluster, (target, uid), "changed", async |live| {
            self.writer
                .json_patch(cluster, target.kind, live, None, request(live).operations)
                .await
                .map(drop)
        })
        .await
    }

    /// Deletes the object with this `uid`, and does not wait for its finalizers.
    pub async fn delete_foreign(
        &self,
        cluster: &Arc<Cluster>,
        target: &ObjectRef,
        uid: &str,
    ) -> Result<(), ForeignRefusal> {
        self.write_foreign(cluster, (target, uid), "deleted", async |live| {
            self.writer.delete(cluster, target.kind, live).await.map(drop)
        })
        .await
    }

    async fn write_foreign(
        &self,
        cluster: &Arc<Cluster>,
        (target, uid): (&ObjectRef, &str),
        verb: &str,
        write: impl AsyncFnOnce(&Live) -> Result<(), Failure>,
    ) -> Result<(), ForeignRefusal> {
        let (object_ref, drift) =
            (on_cluster(cluster, target), format!("the object is to be {verb}"));
        let refusal = |blocked| match self.breaker.lock().failure_of(&on_cluster(cluster, target)) {
            // A webhook refuses with the same code, and in other words.
            Some(Failure { fault: Fault::Status(403), message, .. })
                if message.contains(" in API group ") =>
            {
                ForeignRefusal::Forbidden
            }
            _ => ForeignRefusal::Other(blocked),
        };
        let attempt = self
            .attempt(object_ref, Digest::of_parts([uid, verb]), &drift, None)
            .map_err(refusal)?;
        let written = match cluster
            .get_uncached(target)
            .await
            .map(|found| found.filter(|live| live.uid == uid))
        {
            Ok(None) => return Ok(()),
            Ok(Some(live)) => {
                write(&live).await.map_err(|failure| self.redacted(failure, target.kind, &live))
            }
            Err(failure) => Err(failure),
        };
        attempt.end(written, format!("cannot write {target}")).map_err(refusal)?;
        self.note(verb, target, "");
        Ok(())
    }
}
