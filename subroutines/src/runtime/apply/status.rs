//! Writes to the object that is reconciled. Its status and finalizers are also written while it is
//! suspended.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::json;

use super::Applier;
use super::applier::on_cluster;
use crate::base::digest::Digest;
use crate::object::{Kind, Live, ObjectRef, test_operation};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

impl Applier {
    pub async fn set_status(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        status: &impl Serialize,
    ) -> Result<Arc<Live>, Failure> {
        let operations = vec![json!({"op": "add", "path": "/status", "value": status})];
        let written = self.writer.json_patch(cluster, kind, live, Some("status"), operations);
        written.await.map_err(|failure| failure.context("cannot write the status"))
    }

    /// Sets an annotation that the controller keeps for itself. No event tells of it.
    pub async fn set_annotation(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        (key, value): (&str, &str),
    ) -> Result<(), Blocked> {
        let (target, digest) = (ObjectRef { kind, key: live.key.clone() }, Digest::of(value));
        let object_ref = on_cluster(cluster, &target);
        self.check_write_allowed(&object_ref, digest, &target, &format!("it lacks {key}"), None)?;
        match self.writer.annotate(cluster, kind, live, key, value).await {
            Ok(_) => {
                self.breaker.lock().wrote(object_ref, digest, Instant::now());
                Ok(())
            }
            Err(failure) => {
                let failure = failure.context(format_args!("cannot annotate {target}"));
                Err(self.failed(object_ref, digest, failure))
            }
        }
    }

    /// Replaces the finalizers, if they are still those of `live`.
    pub async fn set_finalizers(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        after: &[String],
    ) -> Result<Arc<Live>, Failure> {
        let unchanged = match live.finalizers() {
            [] => test_operation("/metadata/resourceVersion", live.version.to_string()),
            before => test_operation("/metadata/finalizers", before),
        };
        let operations =
            vec![unchanged, json!({"op": "add", "path": "/metadata/finalizers", "value": after})];
        let written = self.writer.json_patch(cluster, kind, live, None, operations);
        written.await.map_err(|failure| failure.context("cannot change the finalizers"))
    }
}
