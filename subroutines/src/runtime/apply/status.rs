//! Writes to the reconciled object, whose status and finalizers are written even during a
//! suspension.

use std::sync::Arc;

use serde::Serialize;
use serde_json::json;

use super::Applier;
use super::applier::on_cluster;
use crate::base::Digest;
use crate::object::{Kind, Live, test_operation};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure, Fault};

/// The object that a pass reconciles, as it was when the pass began.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub kind: Kind,
    pub live: &'a Live,
}

impl Applier {
    pub async fn set_status(
        &self,
        Subject { cluster, kind, live }: Subject<'_>,
        status: &impl Serialize,
    ) -> Result<Arc<Live>, Failure> {
        let operations = vec![json!({"op": "add", "path": "/status", "value": status})];
        let written = self.writer.json_patch(cluster, kind, live, Some("status"), operations);
        written.await.map_err(|failure| failure.context("cannot write the status"))
    }

    /// Sets an annotation that the controller keeps for itself. No event reports the write.
    pub async fn set_annotation(
        &self,
        cluster: &Cluster,
        kind: Kind,
        live: &Live,
        (key, value): (&str, &str),
    ) -> Result<(), Blocked> {
        let (target, digest) = (kind.at(&live.key), Digest::of(value));
        let drift = format!("the object lacks {key}");
        let attempt = self.attempt(on_cluster(cluster, &target), digest, &drift, None)?;
        let written = self.writer.annotate(cluster, kind, live, key, value).await;
        attempt.end(written.map(drop), format!("cannot annotate {target}"))
    }

    /// Adds each finalizer whose flag is true, and removes each whose flag is false. Returns the object
    /// afterwards, unless nothing has changed or the object is gone.
    pub async fn set_finalizers(
        &self,
        Subject { cluster, kind, live }: Subject<'_>,
        wanted: &[(&str, bool)],
    ) -> Result<Option<Arc<Live>>, Failure> {
        let before = live.finalizers();
        let mut after = Vec::from_iter(before.iter().map(String::as_str));
        after.retain(|name| !wanted.contains(&(name, false)));
        // The server takes no new finalizer for an object that is being deleted.
        for (name, _) in wanted.iter().filter(|(_, is_wanted)| *is_wanted && !live.deleting) {
            if !after.contains(name) {
                after.push(name);
            }
        }
        if after == before {
            return Ok(None);
        }
        let unchanged = match before {
            [] => test_operation("/metadata/resourceVersion", live.version.to_string()),
            before => test_operation("/metadata/finalizers", before),
        };
        let operations =
            vec![unchanged, json!({"op": "add", "path": "/metadata/finalizers", "value": after})];
        match self.writer.json_patch(cluster, kind, live, None, operations).await {
            Err(Failure { fault: Fault::Status(404), .. }) => Ok(None),
            written => {
                written.map(Some).map_err(|failure| failure.context("cannot change the finalizers"))
            }
        }
    }
}
