//! Asking an object's controller to act, through a field that is no part of what is wanted.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::applier::place;
use super::{Applier, Halt};
use crate::cluster::{Cluster, Failure, Fault};
use crate::digest::Digest;
use crate::object::{Kind, Live, ObjectRef};
use crate::redact::redact;

impl Applier {
    /// Sends the JSON patch `operations`, which changes `path`, unless the object is paused or not
    /// ours. The same request counts as one write to the loop breaker.
    pub async fn ask_controller(
        &self,
        cluster: &Arc<Cluster>,
        kind: Kind,
        live: &Live,
        path: &str,
        operations: Vec<Value>,
    ) -> Result<(), Halt> {
        if live.has_pause_annotation() || !self.owns(live) {
            return Ok(());
        }
        let target = ObjectRef { kind, key: live.key.clone() };
        let wish = Digest::of_parts(operations.iter().map(Value::to_string));
        let place = place(cluster, &target);
        self.admit(&place, wish, &target, &format!("{path} is to change"), None)?;

        let failure = match self.writer.json_patch(cluster, kind, live, None, operations).await {
            Ok(_) => {
                self.breaker.lock().wrote(place, wish, Instant::now());
                self.note("changed", &target, path);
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
        let message = live.decode().map_or_else(|why| why, |it| redact(&failure.message, &[&it]));
        let failure = Failure { message, ..failure }.context(format_args!("cannot write {target}"));
        Err(self.failed(place, wish, failure))
    }
}
