//! Writes to the PlatformMesh itself. They go on while it is suspended.

use std::sync::Arc;

use platform_mesh_api::PlatformMeshStatus;
use serde_json::json;

use super::Applier;
use super::writer::test;
use crate::cluster::{Cluster, Failure};
use crate::object::{Kind, Live};

impl Applier {
    pub async fn set_status(
        &self,
        cluster: &Cluster,
        mesh: &Live,
        status: &PlatformMeshStatus,
    ) -> Result<Arc<Live>, Failure> {
        let operations = vec![json!({"op": "add", "path": "/status", "value": status})];
        let written =
            self.writer.json_patch(cluster, Kind::PLATFORM_MESH, mesh, Some("status"), operations);
        written.await.map_err(|failure| failure.context("cannot write the status"))
    }

    /// Replaces the finalizers, if they are still `before`.
    pub async fn set_finalizers(
        &self,
        cluster: &Cluster,
        mesh: &Live,
        before: &[String],
        after: &[String],
    ) -> Result<Arc<Live>, Failure> {
        let unchanged = match before {
            [] => test("/metadata/resourceVersion", mesh.version.to_string()),
            _ => test("/metadata/finalizers", before),
        };
        let operations =
            vec![unchanged, json!({"op": "add", "path": "/metadata/finalizers", "value": after})];
        let written = self.writer.json_patch(cluster, Kind::PLATFORM_MESH, mesh, None, operations);
        written.await.map_err(|failure| failure.context("cannot change the finalizers"))
    }
}
