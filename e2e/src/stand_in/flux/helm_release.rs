//! What helm-controller does: wait for dependencies and the chart, try, remediate, and try again.

use super::helm::HelmAction;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Behaviour, Script};
use crate::cluster::{items, text};
use crate::kinds::HELM_CHART;
use crate::stand_in::follow::Change;
use crate::stand_in::includes;
use crate::stand_in::status::{Status, current, is_observed, now};

const BETWEEN_TRIES: Duration = Duration::from_millis(400);
/// As long as in Flux, because the operator needs this time to set `upgrade.strategy`.
const BEFORE_THE_FIRST_UPGRADE: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// The chart that a release is to run.
#[derive(Default)]
struct Chart {
    name: String,
    /// As Helm knows it.
    version: String,
    /// Of a chart in an OCI registry.
    digest: String,
    /// As the catalog knows it.
    revision: String,
}

pub fn step(script: &Script, release: &Value, has_rested: bool) -> Option<Change> {
    script.manage(release, || reconcile(script, release, has_rested))
}

/// The `namespace/name` of the HelmChart for the release of this object's name.
pub fn chart_key(object: &Value) -> String {
    let namespace = text(object, "/metadata/namespace");
    format!("{namespace}/{namespace}-{}", text(object, "/metadata/name"))
}

fn reconcile(script: &Script, release: &Value, has_rested: bool) -> Option<Change> {
    let (template, mut status) = (&release["spec"]["chart"]["spec"], Status::of_flux(release));
    if template["sourceRef"].is_object() {
        let key = chart_key(release);
        if script.loops.get(HELM_CHART.kind, &key).is_none_or(|it| !includes(&it["spec"], template))
        {
            let (namespace, name) = key.split_once('/')?;
            let metadata = json!({"namespace": namespace, "name": name});
            let (api_version, kind) = (HELM_CHART.api_version, HELM_CHART.kind);
            let chart = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": template});
            return Some(Change::Apply(HELM_CHART, chart));
        }
        status["helmChart"] = key.into();
    }

    let chart = chart(script, release);
    let is_attempted = |chart: &Chart| {
        status["lastAttemptedGeneration"] == release["metadata"]["generation"]
            && text(&status, "/lastAttemptedRevision") == chart.version
            && text(&status, "/lastAttemptedRevisionDigest") == chart.digest
    };
    let (ready, behaviour) = (current(release, "Ready"), script.behaviour(release));
    // Flux looks at a release that is done only at its interval, which is longer than any test.
    let is_done = ready["status"] == "True" && behaviour == Behaviour::Normal;
    let is_forced = is_forced(release);
    if is_done && !is_forced && chart.as_ref().ok().is_none_or(is_attempted) {
        return None;
    }
    let is_attempted = chart.as_ref().is_ok_and(is_attempted);
    let chart = match chart {
        _ if behaviour == Behaviour::Blocked || !are_dependencies_ready(script, release) => {
            status.set("Ready", "False", "DependencyNotReady", "a dependency is not ready");
            return status.write().or(Some(Change::Rest(BETWEEN_LOOKS)));
        }
        Err(reason) => {
            // A source wakes only the release of its own name.
            let source = &release["spec"]["chartRef"];
            let must_look = source.is_object() && source["name"] != release["metadata"]["name"];
            let change = status.set("Ready", "False", reason, "its source is not ready").write();
            return change.or(must_look.then_some(Change::Rest(BETWEEN_LOOKS)));
        }
        Ok(chart) => chart,
    };

    let (mut target, storage) =
        (target(release, &chart), namespace_at(release, "storageNamespace"));
    let latest = &status["history"][0];
    if release["spec"]["upgrade"]["chartNameChangeStrategy"] == "InPlaceUpdate" {
        target["chartName"] = latest["chartName"].clone();
    }
    if latest.is_object() && (!includes(latest, &target) || status["storageNamespace"] != storage) {
        if let Some(helm) = script.helm.get() {
            let mut former = release.clone();
            (former["spec"]["targetNamespace"], former["spec"]["releaseName"]) =
                (latest["namespace"].clone(), latest["name"].clone());
            helm.outcome(&former, format!("the end of {latest}"), HelmAction::Uninstall)?;
        }
        script.loops.catalog.uninstall(release);
        status.remove(&["history", "inventory", "storageNamespace", "lastAttemptedGeneration"]);
        return status.progressing().write();
    }
    status["storageNamespace"] = storage.into();

    let failure = script.failure(release, &chart.revision);
    let is_stalled = current(release, "Stalled").is_object();
    let asks_for_reset =
        release["metadata"]["annotations"]["reconcile.fluxcd.io/resetAt"].is_string();
    if (status.take_request() && asks_for_reset)
        || !is_attempted
        || (is_done && is_forced)
        || (is_stalled && failure.is_none() && script.helm.get().is_none())
    {
        status["lastAttemptedGeneration"] = release["metadata"]["generation"].clone();
        status["lastAttemptedRevision"] = chart.version.into();
        status["lastAttemptedConfigDigest"] = config_digest(release).into();
        status.remove(&["installFailures", "upgradeFailures", "lastAttemptedRevisionDigest"]);
        if !chart.digest.is_empty() {
            status["lastAttemptedRevisionDigest"] = chart.digest.into();
        }
        return status.unset(&["Remediated"]).progressing().write();
    }
    let has_record = status["history"][0].is_object()
        || script.loops.catalog.has_helm_record(release, helm_name(release));
    let next = if has_record { Action::UPGRADE } else { Action::INSTALL };
    let is_remediated = current(release, "Reconciling")["reason"] == "ProgressingWithRetry";
    match text(ready, "/reason") {
        _ if is_stalled => None,
        "InstallFailed" if is_remediated && has_record && !has_rested => {
            Some(Change::Rest(BEFORE_THE_FIRST_UPGRADE))
        }
        _ if is_remediated && !has_rested => Some(Change::Rest(BETWEEN_TRIES)),
        "InstallFailed" if !is_remediated => Action::INSTALL.remediate(script, release, status),
        "UpgradeFailed" if !is_remediated => Action::UPGRADE.remediate(script, release, status),
        "Progressing" => next.run(script, release, &chart, failure, status),
        _ => status.progressing().write(),
    }
}

/// Whether someone has asked for an upgrade that has not been made yet.
fn is_forced(release: &Value) -> bool {
    let token = &release["metadata"]["annotations"]["reconcile.fluxcd.io/forceAt"];
    token.is_string() && *token != release["status"]["lastHandledForceAt"]
}

fn helm_name(release: &Value) -> &str {
    release["spec"]["releaseName"].as_str().unwrap_or(text(release, "/metadata/name"))
}

/// When any of this changes, Flux uninstalls the release and installs it again.
fn target(release: &Value, chart: &Chart) -> Value {
    json!({"name": helm_name(release), "namespace": namespace_at(release, "targetNamespace"), "chartName": chart.name})
}

/// An entry of `status.history`. The CRD requires more than the operator reads.
fn snapshot(release: &Value, chart: &Chart, outcome: &str) -> Value {
    let target = target(release, chart);
    json!({
        "name": target["name"], "namespace": target["namespace"], "chartName": target["chartName"],
        "chartVersion": chart.version, "version": 1, "status": outcome,
        "digest": "sha256:0", "configDigest": config_digest(release),
        "firstDeployed": now(), "lastDeployed": now(),
    })
}

fn config_digest(release: &Value) -> String {
    format!(
        "sha256:{:x}",
        BuildHasherDefault::<DefaultHasher>::new().hash_one(&release["spec"]["values"])
    )
}

fn namespace_at<'a>(release: &'a Value, key: &str) -> &'a str {
    release["spec"][key].as_str().unwrap_or(text(release, "/metadata/namespace"))
}

fn last_part(path: &str) -> String {
    path.rsplit('/').next().unwrap_or_default().into()
}

fn are_dependencies_ready(script: &Script, release: &Value) -> bool {
    items(release, "/spec/dependsOn").iter().all(|dependency| {
        let found = script.referenced(release, "HelmRelease", dependency);
        found.is_some_and(|it| is_observed(&it) && current(&it, "Ready")["status"] == "True")
    })
}

/// The chart, or the reason why there is none. A release that names no source needs none.
fn chart(script: &Script, release: &Value) -> Result<Chart, &'static str> {
    let spec = &release["spec"];
    let source = if spec["chartRef"].is_object() {
        script.referenced(release, text(spec, "/chartRef/kind"), &spec["chartRef"])
    } else if spec["chart"]["spec"]["sourceRef"].is_object() {
        script.loops.get(HELM_CHART.kind, &chart_key(release))
    } else {
        return Ok(Chart::default());
    };
    let source = source.ok_or("ArtifactFailed")?;
    let revision = text(&source, "/status/artifact/revision");
    if !is_observed(&source) || current(&source, "Stalled").is_object() || revision.is_empty() {
        return Err("SourceNotReady");
    }
    if source["kind"] == HELM_CHART.kind {
        let commit = text(&source, "/status/observedSourceArtifactRevision").strip_prefix("sha1:");
        // While it is being made anew, Flux may take its old artifact. That is a race, and this
        // stand-in always loses it.
        if current(&source, "Ready")["status"] != "True" {
            return Err("SourceNotReady");
        }
        let (version, digest) = (revision.to_owned(), String::new());
        let revision = commit.unwrap_or(revision).to_owned();
        let name = script.loops.catalog.renamed_chart(release, &revision);
        let name = name.unwrap_or_else(|| last_part(text(&source, "/spec/chart")));
        return Ok(Chart { name, version, digest, revision });
    }
    let (tag, digest) =
        (text(&source, "/spec/ref/tag"), revision.rsplit('@').next().unwrap_or_default());
    let version = format!("{tag}+{}", digest.get(7..19).unwrap_or_default());
    Ok(Chart {
        name: last_part(text(&source, "/spec/url")),
        version,
        digest: digest.into(),
        revision: tag.into(),
    })
}

fn has_run(status: &Value) -> bool {
    status["history"][0]["status"] == "deployed"
}

struct Action {
    /// As in the spec, and as in a reason.
    name: &'static str,
    title: &'static str,
}

impl Action {
    const INSTALL: Self = Self { name: "install", title: "Install" };
    const UPGRADE: Self = Self { name: "upgrade", title: "Upgrade" };

    fn run(
        &self,
        script: &Script,
        release: &Value,
        chart: &Chart,
        mut failure: Option<String>,
        mut status: Status<'_>,
    ) -> Option<Change> {
        let (catalog, name) = (&script.loops.catalog, helm_name(release));
        let input =
            json!([chart.version, release["spec"]["values"], release["spec"]["postRenderers"]]);
        let is_up_to_date = has_run(&status)
            && !is_forced(release)
            && catalog.installed_from(release).as_ref() == Some(&input)
            && status["upgradeFailures"].is_null();
        let mut version = status["history"][0]["version"].as_i64().unwrap_or(1).into();
        if let Some(helm) = script.helm.get().filter(|_| !is_up_to_date) {
            let purpose = json!([
                release["metadata"]["uid"],
                release["metadata"]["annotations"],
                input,
                status["installFailures"],
                status["upgradeFailures"]
            ]);
            let outcome = helm.outcome(
                release,
                purpose.to_string(),
                HelmAction::Upgrade(catalog.chart(release, &chart.revision)?),
            )?;
            if let Some(record) = outcome.record {
                (version, status["inventory"]) = record;
            }
            failure = outcome.failure;
        }
        if is_forced(release) {
            status["lastHandledForceAt"] =
                release["metadata"]["annotations"]["reconcile.fluxcd.io/forceAt"].clone();
        }
        let checks_ownership = release["spec"][self.name]["disableTakeOwnership"] == true;
        let is_left_out = release["spec"]["postRenderers"].to_string().contains("$patch: delete");
        let refusal = match script.helm.get() {
            Some(_) => failure.clone().filter(|error| error.contains("cannot be imported")),
            None => {
                catalog.ownership_error(release, name).filter(|_| checks_ownership && !is_left_out)
            }
        };
        // Helm refuses before it has written an object or a record.
        if refusal.is_none() {
            if !is_left_out {
                catalog.take_ownership(release, name);
            }
            if !has_run(&status) {
                status["history"] = json!([snapshot(release, chart, "failed")]);
            }
        }
        let is_retried =
            refusal.is_some() || release["spec"][self.name]["strategy"]["name"] == "RetryOnFailure";
        let Some(cause) = refusal.or(failure) else {
            if !is_left_out {
                catalog.install(release, &chart.revision, &release["spec"]["values"], input);
            }
            status["history"] = json!([snapshot(release, chart, "deployed")]);
            status["history"][0]["version"] = version;
            let reason = format!("{}Succeeded", self.title);
            status.unset(&["Remediated"]).remove(&["installFailures", "upgradeFailures"]);
            return status
                .set("Released", "True", &reason, "set by the stand-in")
                .succeeded(&reason)
                .write();
        };
        let (reason, count) = (format!("{}Failed", self.title), format!("{}Failures", self.name));
        status[&count] = (status[&count].as_i64().unwrap_or_default() + 1).into();
        status.unset(&["Remediated"]).set("Released", "False", &reason, &cause);
        if is_retried {
            status.observed().will_retry();
        }
        status.set("Ready", "False", &reason, &cause).write()
    }

    fn remediate(
        &self,
        script: &Script,
        release: &Value,
        mut status: Status<'_>,
    ) -> Option<Change> {
        let settings = &release["spec"][self.name];
        let failures = status[format!("{}Failures", self.name)].as_i64().unwrap_or_default();
        let retries = settings["remediation"]["retries"].as_i64().unwrap_or_default();
        let is_last = (0..failures).contains(&retries);
        if self.name == Self::INSTALL.name {
            if !is_last {
                // That also deletes the objects which the install has found there.
                script.loops.catalog.uninstall(release);
                status.remove(&["history"]);
                status.set("Remediated", "True", "UninstallSucceeded", "uninstalled");
            }
        } else if has_run(&status) {
            if let Some(helm) = script.helm.get() {
                let version = status["history"][0]["version"].clone();
                let purpose = format!(
                    "the rollback to {version} after {failures} failures of {}",
                    release["metadata"]["generation"]
                );
                if let Some(record) =
                    helm.outcome(release, purpose, HelmAction::Rollback(version))?.record
                {
                    (status["history"][0]["version"], status["inventory"]) = record;
                }
            }
            status.set("Remediated", "True", "RollbackSucceeded", "rolled back");
            status.set("Ready", "False", "RollbackSucceeded", "rolled back");
        } else {
            return status.stalled("MissingRollbackTarget", "no version to roll back to").write();
        }
        if is_last {
            return status.stalled("RetriesExceeded", "out of retries").write();
        }
        status.will_retry().write()
    }
}
