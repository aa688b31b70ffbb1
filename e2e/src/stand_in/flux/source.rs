//! What source-controller does.

use serde_json::{Value, json};

use super::{Script, TOLD_TO_FAIL};
use crate::cluster::text;
use crate::stand_in::follow::Change;
use crate::stand_in::includes;
use crate::stand_in::ocm::hash;
use crate::stand_in::status::{Status, current, is_observed, now};

/// What `Chart.yaml` says at every commit.
const VERSION_IN_GIT: &str = "0.1.0";

/// An OCIRepository, HelmRepository or GitRepository.
pub fn step(script: &Script, source: &Value, _: bool) -> Option<Change> {
    let is_queued = script.queued_sources.get(source) == Some(true);
    if is_queued || source["spec"]["suspend"] == true || source["spec"]["type"] == "oci" {
        return None;
    }
    let (mut status, ready) = (Status::of_flux(source), current(source, "Ready"));
    if script.unpullable.get(source) == Some(true) {
        status.take_request();
        return status.set("Ready", "False", "PullFailed", TOLD_TO_FAIL).will_retry().write();
    }
    let request = &source["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
    let is_requested = request.is_string() && *request != status["lastHandledReconcileAt"];
    let served =
        script.artifacts.get(source).map(|mut it| it[text(source, "/spec/ref/tag")].take());
    let served = served.filter(Value::is_object);
    let is_current = served.as_ref().is_none_or(|it| includes(&status["artifact"], it));
    if ready["status"] == "True" && !is_requested && is_current {
        return None;
    }

    let (url, reference) = (text(source, "/spec/url"), &source["spec"]["ref"]);
    let tag = text(reference, "/tag");
    let revision = match (text(source, "/kind"), reference["digest"].as_str()) {
        ("GitRepository", _) => format!("sha1:{}", text(reference, "/commit")),
        ("HelmRepository", _) => format!("index:{}", script.loops.catalog.size()),
        (_, Some(digest)) => digest.to_owned(),
        (_, None) => format!("{tag}@sha256:{}", hash(url.rsplit('/').next()?, tag)),
    };
    let is_same_index = ready["status"] == "True"
        && source["kind"] == "HelmRepository"
        && status["artifact"]["revision"] == revision;
    if ready["status"] != "Unknown" && !is_same_index {
        return status.progressing().write();
    }
    status["artifact"] = served.unwrap_or_else(|| artifact(&revision));
    status["artifact"]["lastUpdateTime"] = json!(now());
    if is_requested {
        status["lastHandledReconcileAt"] = request.clone();
    }
    status.succeeded("Succeeded").write()
}

/// A HelmChart. It is made from the artifact that its source has, however old that is.
pub fn chart_step(script: &Script, chart: &Value, _: bool) -> Option<Change> {
    let (spec, mut status) = (&chart["spec"], Status::of_flux(chart));
    let source = script.referenced(chart, text(spec, "/sourceRef/kind"), &spec["sourceRef"])?;
    let revision = &source["status"]["artifact"]["revision"];
    if (revision.is_null() && source["spec"]["type"] != "oci")
        || (is_observed(chart)
            && status["observedSourceArtifactRevision"] == *revision
            && current(chart, "Ready")["status"] != "Unknown")
    {
        return None;
    }
    let is_new_source = status["observedSourceArtifactRevision"] != *revision;
    if is_new_source {
        status["observedSourceArtifactRevision"] = revision.clone();
    }
    let (name, version) = (text(spec, "/chart"), text(spec, "/version"));
    let (algorithm, value) = text(revision, "").split_once(':').unwrap_or_default();
    if algorithm == "index" && !script.loops.catalog.was_there(name, version, value.parse().ok()?) {
        let message = format!("no '{name}' chart with version matching '{version}' found");
        status.set("Ready", "False", "InvalidChartReference", &message);
        return status.stalled("InvalidChartReference", &message).write();
    }
    let has_it = status["artifact"]["revision"] == version && is_observed(chart);
    if algorithm == "index" && has_it && current(chart, "Ready")["status"] == "True" {
        return status.write();
    }
    if is_new_source || current(chart, "Ready")["status"] != "Unknown" {
        return status.progressing().write();
    }

    if source["kind"] != "GitRepository" {
        status["artifact"] = artifact(version);
        return status.succeeded("ChartPullSucceeded").write();
    }
    status["artifact"] = match text(spec, "/reconcileStrategy") {
        "Revision" => artifact(&format!("{VERSION_IN_GIT}+{}", value.get(..12)?)),
        _ => artifact(VERSION_IN_GIT),
    };
    status.succeeded("ChartPackageSucceeded").write()
}

fn artifact(revision: &str) -> Value {
    json!({"revision": revision, "digest": "sha256:0", "path": "", "url": "", "lastUpdateTime": now()})
}
