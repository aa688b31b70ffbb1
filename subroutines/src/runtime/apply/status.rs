//! Writes to the object that is reconciled. They go on while it is suspended.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::Applier;

use crate::object::{Kind, Live, test_operation};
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
