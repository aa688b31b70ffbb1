//! What kustomize-controller does. It runs again at every interval, and never gives up.

use serde_json::Value;

use super::Script;
use crate::cluster::text;
use crate::stand_in::follow::Change;
use crate::stand_in::status::{Status, current};

pub fn step(script: &Script, kustomization: &Value, has_rested: bool) -> Option<Change> {
    script.manage(kustomization, || reconcile(script, kustomization, has_rested))
}

fn reconcile(script: &Script, kustomization: &Value, has_rested: bool) -> Option<Change> {
    let (spec, mut status) = (&kustomization["spec"], Status::of_flux(kustomization));
    let source = script.referenced(kustomization, "GitRepository", &spec["sourceRef"]);
    let revision = source.as_ref().map_or("", |source| text(source, "/status/artifact/revision"));
    let Some((_, commit)) = revision.split_once(':') else {
        return status.set("Ready", "False", "ArtifactFailed", "Source artifact not found").write();
    };

    let ready = current(kustomization, "Ready");
    if status.take_request()
        || ready.is_null()
        || status["lastAttemptedRevision"] != revision
        || has_rested
    {
        status["lastAttemptedRevision"] = revision.into();
        return status.progressing().write();
    }
    if ready["status"] != "Unknown" {
        let interval: kube::core::Duration = text(spec, "/interval").parse().ok()?;
        return Some(Change::Rest(interval.into()));
    }
    if let Some(cause) = script.failure(kustomization, commit) {
        return status.set("Ready", "False", "ReconciliationFailed", &cause).will_retry().write();
    }
    script.loops.catalog.install(kustomization, commit, &Value::Null, commit.into());
    status["lastAppliedRevision"] = revision.into();
    status.succeeded("ReconciliationSucceeded").write()
}
