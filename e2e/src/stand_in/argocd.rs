//! The stand-in for Argo CD.

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::follow::follow;
use super::steering::{Steering, nudges};
use super::{Change, is_deleted};
use crate::Cluster;
use crate::kinds::APPLICATION;

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Makes Applications Synced and Healthy, and lets deleted ones go.
///
/// An Application is given as `name`, `namespace/name`, or `*` for all.
pub struct ArgoCd {
    failing: Steering<bool>,
    _task: JoinSet<()>,
}

impl ArgoCd {
    pub(crate) fn start(cluster: &Cluster) -> Self {
        let (cluster, nudges) = (cluster.as_manager("argocd-stand-in"), nudges());
        let failing = Steering::new(&nudges);
        let script = failing.clone();
        let mut task = JoinSet::new();
        let decide =
            move |application: &Value| sync(application, script.get(application) != Some(true));
        task.spawn(follow(cluster, APPLICATION, nudges.subscribe(), decide));
        Self { failing, _task: task }
    }

    /// Makes an Application Degraded.
    pub fn fail(&self, application: &str) {
        self.failing.set(application, true);
    }

    /// Undoes [`Self::fail`].
    pub fn release(&self, application: &str) {
        self.failing.set(application, false);
    }
}

fn sync(application: &Value, healthy: bool) -> Option<Change> {
    if is_deleted(application) {
        return Change::finalizer(application, FINALIZER, false);
    }
    let spec = &application["spec"];
    let compared_to = json!({"source": spec["source"], "destination": spec["destination"]});
    let status = json!({
        "sync": {"status": "Synced", "comparedTo": compared_to},
        "health": {"status": if healthy { "Healthy" } else { "Degraded" }},
    });
    (application["status"] != status).then_some(Change::Status(status))
}
