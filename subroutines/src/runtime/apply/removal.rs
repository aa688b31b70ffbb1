//! Deleting an object, once it is shown to be ours.

use std::sync::Arc;

use super::Applier;
use super::applier::on_cluster;
use super::delta::pause;
use crate::base::{Digest, some_of};
use crate::object::redact::redact;
use crate::object::{Kind, Live, ObjectRef, Ownership};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

impl Applier {
    /// Whether the controller has written the object, and no peer holds it.
    pub fn owns(&self, live: &Live) -> bool {
        self.peers.other_holder(live, self.manager()).is_none() && (self.policy.has_written)(live)
    }

    /// Deletes an object that is on record, if it is ours and not paused. The result is a wait
    /// until the object is really gone.
    pub async fn remove(&self, cluster: &Arc<Cluster>, target: &ObjectRef) -> Result<(), Blocked> {
        let live = self.reader.get(cluster, target).await?;
        let Some(live) = live.filter(|live| self.owns(live)) else { return Ok(()) };
        self.check_not_paused(target.kind, &live, false)?;
        self.delete_and_wait(cluster, target.kind, &live).await
    }

    /// `is_suspension_ours` says that a suspension is no pause, whoever holds the field.
    pub fn check_not_paused(
        &self,
        kind: Kind,
        live: &Live,
        is_suspension_ours: bool,
    ) -> Result<(), Blocked> {
        let target = kind.at(&live.key);
        let (current, rules) = (live.decode_named(&target)?, (self.policy.rules)(kind));
        let ownership = Ownership::of(&current, |name| (self.policy.is_own_manager)(live, name));
        match pause(live, rules, &current, &ownership, is_suspension_ours) {
            Some(pause) if !live.deleting => {
                Err(Blocked::suspended(format!("{target} is not deleted while it is {pause}")))
            }
            _ => Ok(()),
        }
    }

    /// Deletes this very object. The result is a wait until the object is really gone.
    pub async fn delete_and_wait(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
    ) -> Result<(), Blocked> {
        if !live.deleting && self.delete(cluster, kind, live).await? {
            return Ok(());
        }
        let (key, finalizers) = (&live.key, some_of(live.finalizers(), ", "));
        Err(Blocked::waiting(format!(
            "{kind} {key} is being deleted, and waits for the finalizer {finalizers}"
        )))
    }

    /// Deletes this very object, and returns whether it is gone.
    pub async fn delete(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
    ) -> Result<bool, Blocked> {
        let is_gone = self.delete_quietly(cluster, kind, live).await?;
        self.note("deleted", &kind.at(&live.key), "");
        Ok(is_gone)
    }

    /// Like [`delete`](Self::delete), for the controller's own records: no event reports the deletion.
    pub async fn delete_quietly(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
    ) -> Result<bool, Blocked> {
        let target = kind.at(&live.key);
        let (object_ref, drift) = (on_cluster(cluster, &target), "the object is to be deleted");
        let attempt = self.attempt(object_ref, Digest::of("delete"), drift, None)?;
        let deleted = self.writer.delete(cluster, kind, live).await;
        let deleted = deleted.map_err(|failure| self.redacted(failure, kind, live));
        attempt.end(deleted, format!("cannot delete {target}"))
    }

    /// `failure` without the values of `live`. If `live` cannot be decoded, the whole message is replaced.
    pub(super) fn redacted(&self, failure: Failure, kind: Kind, live: &Live) -> Failure {
        let message = match live.decode() {
            Ok(object) => redact(&failure.message, (self.policy.rules)(kind), &[&object]),
            Err(why) => why,
        };
        Failure { message, ..failure }
    }
}
