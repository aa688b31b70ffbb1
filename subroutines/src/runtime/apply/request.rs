//! Asking an object's controller to act, through a field that is no part of what is desired.

use std::sync::Arc;

use serde_json::Value;

use super::Applier;
use super::applier::on_cluster;
use crate::base::Digest;
use crate::object::{ControllerRequest, Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::cluster::{Cluster, Failure};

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
        let target = kind.at(&live.key);
        let digest = Digest::of_parts(operations.iter().map(Value::to_string));
        let drift = format!("{field} is to change");
        let attempt = self.attempt(on_cluster(cluster, &target), digest, &drift, None)?;
        let written = self.writer.json_patch(cluster, kind, live, None, operations).await;
        // The object's controller has moved on meanwhile. The next pass decides on the new state.
        if written.as_ref().is_err_and(Failure::may_be_stale)
            && cluster.fetch(&target).await?.is_none_or(|fresh| fresh.version != live.version)
        {
            return Ok(());
        }
        let written = written.map_err(|failure| self.redacted(failure, kind, live));
        attempt.end(written, format!("cannot write {target}"))?;
        self.note("changed", &target, &field);
        Ok(())
    }
}
