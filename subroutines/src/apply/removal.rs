//! Deleting an object, once it is shown to be ours.

use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::Reason;
use serde_json::Value;

use super::applier::place;
use super::delta::pause;
use super::{Applier, Halt};
use crate::cluster::{Cluster, Failure};
use crate::digest::Digest;
use crate::object::{Kind, Live, ObjectRef, Ownership};
use crate::redact::redact;
use crate::text::some_of;

impl Applier {
    /// Whether this PlatformMesh has written the object, or one before it: the Go operator's, or one
    /// that is gone. What was adopted as it is bears no manager of ours.
    pub fn owns(&self, live: &Live) -> bool {
        (live.is_from_a_profile() || live.is_from_go())
            && self.peers.other_holder(live, self.manager()).is_none()
    }

    /// Deletes an object that is on record, if its field managers agree that it is ours. It is a
    /// wait until the object is really gone.
    pub async fn remove(&self, cluster: &Arc<Cluster>, target: &ObjectRef) -> Result<(), Halt> {
        let Some(live) = self.reader.get(cluster, target).await? else { return Ok(()) };
        if !self.owns(&live) {
            return Ok(());
        }
        let current: Value = live.decode().unwrap_or_default();
        if !live.deleting {
            if let Some(pause) =
                pause(&live, &current, &Ownership::of(&current, |m| live.is_operator(m)))
            {
                return Err(Halt::new(
                    Reason::Suspended,
                    format!("{target} is not deleted while it is {pause}"),
                ));
            }
            // Flux uninstalls nothing when a suspended release is deleted.
            if current["spec"]["suspend"] == true {
                let resume = |release: &mut Value| release["spec"]["suspend"] = false.into();
                self.edit(cluster, target, Digest::of("resume"), &resume).await?;
            }
            if self.delete(cluster, target.kind, &live).await? {
                return Ok(());
            }
        }
        let finalizers = current["metadata"]["finalizers"].as_array().into_iter().flatten();
        let finalizers = some_of(finalizers.filter_map(Value::as_str), ", ");
        Err(Halt::waiting(format!(
            "{target} is being deleted, and waits for the finalizer {finalizers}"
        )))
    }

    /// Deletes this very object, and returns whether it is gone.
    pub async fn delete(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
    ) -> Result<bool, Halt> {
        let target = ObjectRef { kind, key: live.key.clone() };
        let (place, wish) = (place(cluster, &target), Digest::of("delete"));
        self.admit(&place, wish, &target, "it is to be deleted", None)?;
        match self.writer.delete(cluster, kind, live).await {
            Ok(is_gone) => {
                self.breaker.lock().wrote(place, wish, Instant::now());
                if !live.is_revision() {
                    self.note("deleted", &target, "");
                }
                Ok(is_gone)
            }
            Err(failure) => {
                let message = redact(&failure.message, &[&live.decode().unwrap_or_default()]);
                let failure = Failure { message, ..failure };
                Err(self.failed(
                    place,
                    wish,
                    failure.context(format_args!("cannot delete {target}")),
                ))
            }
        }
    }
}
