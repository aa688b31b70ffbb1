//! The statuses that the real controllers go through in each scenario, and the check that holds
//! the stand-ins to them.
//!
//! A status is written as one line: its outline, a semicolon, and the other fields that the
//! operator reads. `new` and `old` are relative to the start of the recording.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use platform_mesh_e2e::kinds::{self, Kind};
use platform_mesh_e2e::{Controllers, Recorder, condition, repository};
use serde_json::Value;

use super::stage::{Stage, Technology};

const FLUX: [Kind; 7] = [
    kinds::RESOURCE,
    kinds::OCI_REPOSITORY,
    kinds::HELM_REPOSITORY,
    kinds::GIT_REPOSITORY,
    kinds::HELM_CHART,
    kinds::HELM_RELEASE,
    kinds::KUSTOMIZATION,
];

/// Whether an object reports one of these depends on which controller is quicker.
const RACES: [&str; 7] = [
    "SourceNotReady",
    "ArtifactFailed",
    "NoSourceArtifact",
    "ResourceIsNotAvailable",
    // A HelmChart has seen the new index before it is given the new version.
    "ChartPullSucceeded; observedGeneration=current artifact.revision=old",
    // One worker of Argo CD syncs, and another compares.
    "phase=Running; Synced",
    "phase=Succeeded; OutOfSync",
];

/// By kind and name: each status that an object has had, in the order of their first appearance.
type Statuses = BTreeMap<String, Vec<String>>;

/// A recording of the statuses in one scenario.
pub struct Sequences {
    fixture: PathBuf,
    is_real: bool,
    recorder: Recorder,
}

impl Sequences {
    pub async fn record<C: Controllers>(stage: &Stage<'_, C>, scenario: &str) -> Self {
        let kinds =
            if stage.technology == Technology::Flux { &FLUX[..] } else { &[kinds::APPLICATION] };
        let file = format!("e2e/fixtures/{}/{scenario}.txt", stage.technology.name());
        let recorder = Recorder::start(stage.controllers, kinds).await;
        Self { fixture: repository().join(file), is_real: C::ARE_REAL, recorder }
    }

    /// On the real controllers, `UPDATE_SNAPSHOTS=1` writes the fixture. Every run is compared
    /// with the fixture. A run may skip statuses that last a moment, but must show each outline, and
    /// nothing that the fixture lacks.
    pub async fn check(&self) -> Result<()> {
        let found = statuses(&self.recorder.first_versions(), &self.recorder.versions().await?);
        ensure!(!found.is_empty(), "no status has changed");
        if self.is_real && std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
            fs::write(&self.fixture, print(&found))?;
        }
        let real = parse(&fs::read_to_string(&self.fixture)?);
        ensure!(real.keys().eq(found.keys()), "other objects changed:\n{}", print(&found));
        for ((object, real), found) in real.iter().zip(found.values()) {
            let mut rest = real.iter();
            ensure!(
                found.iter().all(|status| rest.any(|it| it == status))
                    && outlines(found) == outlines(real),
                "{object} went through\n  {}\nand in the fixture through\n  {}",
                found.join("\n  "),
                real.join("\n  ")
            );
        }
        Ok(())
    }
}

fn outlines(statuses: &[String]) -> Vec<&str> {
    let mut outlines = Vec::new();
    for outline in statuses.iter().filter_map(|status| status.split(';').next()) {
        if !outlines.contains(&outline) {
            outlines.push(outline);
        }
    }
    outlines
}

fn statuses(start: &[Value], versions: &[Value]) -> Statuses {
    let id = |object: &Value| format!("{} {}", text(&object["kind"]), name(object));
    let mut latest: BTreeMap<String, &Value> = start.iter().map(|it| (id(it), it)).collect();
    let (start, mut found) = (latest.clone(), Statuses::new());
    for object in versions {
        // A change of the spec is the operator's doing.
        let before = latest.insert(id(object), object);
        if before.is_some_and(|before| before["status"] == object["status"]) {
            continue;
        }
        let start = start.get(&id(object)).copied().unwrap_or(&Value::Null);
        let line = if object["kind"] == "Application" {
            application(object)
        } else {
            conditions(object, start)
        };
        if let Some(line) = line.filter(|line| !RACES.iter().any(|race| line.contains(race))) {
            let seen = found.entry(id(object)).or_default();
            if !seen.contains(&line) {
                seen.push(line);
            }
        }
    }
    found
}

/// A HelmChart's name begins with the namespace, which differs from run to run.
fn name(object: &Value) -> &str {
    let (name, namespace) =
        (text(&object["metadata"]["name"]), text(&object["metadata"]["namespace"]));
    name.strip_prefix(&format!("{namespace}-")).unwrap_or(name)
}

/// An object of Flux or OCM; `None` until it has a Ready condition for its generation.
fn conditions(object: &Value, start: &Value) -> Option<String> {
    let (status, generation) = (&object["status"], &object["metadata"]["generation"]);
    let describe = |type_: &str| {
        let found = condition(object, type_);
        let is_current =
            found["observedGeneration"].is_null() || found["observedGeneration"] == *generation;
        let line = format!("{type_}={}/{}", text(&found["status"]), text(&found["reason"]));
        (found.is_object() && is_current).then_some(line)
    };
    let outline: Vec<_> =
        [Some(describe("Ready")?), describe("Stalled")].into_iter().flatten().collect();

    let mut details: Vec<_> = ["Released", "Remediated"].into_iter().filter_map(describe).collect();
    details.extend(describe("Reconciling").filter(|it| it.ends_with("WithRetry")));
    for field in ["observedGeneration", "lastAttemptedGeneration"] {
        details.extend((status[field] == *generation).then(|| format!("{field}=current")));
    }
    for field in [
        "resource/access",
        "artifact/revision",
        "observedSourceArtifactRevision",
        "lastHandledReconcileAt",
        "lastAttemptedRevision",
        "lastAttemptedRevisionDigest",
        "lastAppliedRevision",
    ] {
        let pointer = format!("/status/{field}");
        if let Some(value) = object.pointer(&pointer) {
            let age = if start.pointer(&pointer) == Some(value) { "old" } else { "new" };
            details.push(format!("{}={age}", field.replace('/', ".")));
        }
    }
    for field in ["installFailures", "upgradeFailures"] {
        details.extend((status[field].as_i64() > Some(0)).then(|| format!("{field}>0")));
    }
    let line = format!("{}; {}", outline.join(" "), details.join(" "));
    // Flux also looks at what is done, at its interval and whenever something near it changes.
    let is_as_before = line.starts_with("Ready=True")
        && !line.contains("=new")
        && start["metadata"]["generation"] == *generation;
    (!is_as_before || object["kind"] == "Resource").then(|| line.trim_end().to_owned())
}

/// An Application; `None` until Argo CD has compared its current source and begun to sync it.
fn application(object: &Value) -> Option<String> {
    let (status, source) = (&object["status"], &object["spec"]["source"]);
    let operation = &status["operationState"];
    if status["sync"]["comparedTo"]["source"] != *source
        || operation["operation"]["sync"]["source"] != *source
    {
        return None;
    }
    let has_retried = operation["retryCount"].as_i64() > Some(0);
    let outline = format!(
        "phase={}{}",
        text(&operation["phase"]),
        if has_retried { " retryCount>0" } else { "" }
    );
    let mut details = vec![text(&status["sync"]["status"]), text(&status["health"]["status"])];
    details.extend(object["operation"].is_object().then_some("operation"));
    details.extend(operation["finishedAt"].is_string().then_some("finishedAt"));
    let conditions = status["conditions"].as_array().into_iter().flatten();
    details.extend(conditions.map(|condition| text(&condition["type"])));
    Some(format!("{outline}; {}", details.join(" ")))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn print(statuses: &Statuses) -> String {
    statuses.iter().map(|(object, lines)| format!("{object}\n  {}\n", lines.join("\n  "))).collect()
}

fn parse(text: &str) -> Statuses {
    let (mut statuses, mut object) = (Statuses::new(), "");
    for line in text.lines() {
        match line.strip_prefix("  ") {
            Some(status) => statuses.entry(object.to_owned()).or_default().push(status.to_owned()),
            None => object = line,
        }
    }
    statuses
}
