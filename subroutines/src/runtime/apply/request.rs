//! Asking an object's controller to act, through a field that is no part of what is desired.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::Applier;
use super::applier::on_cluster;
use crate::base::digest::Digest;
use crate::object::{ControllerRequest, Kind, Live, ObjectRef};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Fault};

impl Applier {
    /// Sends the request, unless the object is paused or a peer holds it. The loop breaker bounds how
    /// often the same request is sent.
    pub async fn ask_controller(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
        ControllerRequest { field, operations }: ControllerRequest,
    ) -> Result<(), Blocked> {
        if live.has_pause_annotation() || self.peers.other_holder(live, self.manager()).is_some() {
            return Ok(());
        }
        let target = ObjectRef { kind, key: live.key.clone() };
        let digest = Digest::of_parts(operations.iter().map(Value::to_string));
        let object_ref = on_cluster(cluster, &target);
        self.check_write_allowed(
            &object_ref,
            digest,
            &target,
            &format!("{field} is to change"),
            None,
        )?;

        let failure = match self.writer.json_patch(cluster, kind, live, None, operations).await {
            Ok(_) => {
                self.breaker.lock().wrote(object_ref, digest, Instant::now());
                self.note("changed", &target, &field);
                return Ok(());
            }
            Err(failure) => failure,
        };
        // Its controller has moved on meanwhile. The next pass decides on what it did.
        if matches!(failure.fault, Fault::Status(404 | 409 | 422))
            && cluster.fetch(&target).await?.is_none_or(|fresh| fresh.version != live.version)
        {
            return Ok(());
        }
        let failure =
            self.redacted(failure, kind, live).context(format_args!("cannot write {target}"));
        Err(self.failed(object_ref, digest, failure))
    }
}
