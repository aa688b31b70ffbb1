//! The health of an Argo CD Application.
//!
//! It has no `observedGeneration`. Its status repeats the source that it is about instead.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Health, State};
use crate::digest::Digest;
use crate::object::{Kind, Live, ObjectRef};
use crate::redact::controller_message;

/// As many as Argo CD gives its own automated syncs.
const RETRY_LIMIT: u32 = 5;

/// A sync of an earlier spec that keeps Argo CD from syncing the current one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StaleSync {
    /// It has failed and is being retried, for minutes, with the source that it began with.
    Retrying { started_at: String },
    /// It has failed for good. While it is on record, Argo CD does not try its source again,
    /// whatever else is corrected.
    Failed { started_at: String },
    /// It has failed for good, and the objects already match the current spec. Argo CD then starts
    /// no sync, although a hook may never have run. `operation` asks for one.
    Unfinished { started_at: String, operation: Value },
}

struct Reading {
    health: Health,
    is_synced: bool,
    stale_sync: Option<StaleSync>,
}

pub(super) fn health(application: &Live) -> Health {
    read(application).health.clone()
}

/// Whether Argo CD has applied the current spec, healthy or not.
pub(crate) fn is_synced(application: &Live) -> bool {
    read(application).is_synced
}

pub(crate) fn stale_sync(application: &Live) -> Option<StaleSync> {
    read(application).stale_sync.clone()
}

fn read(live: &Live) -> Arc<Reading> {
    live.memo(|| {
        let object = ObjectRef { kind: Kind::APPLICATION, key: live.key.clone() };
        match live.decode::<Value>() {
            Ok(value) => {
                let attempt = Digest::of_parts([&live.uid, &value["spec"]["source"].to_string()]);
                let application = Application(&value);
                Reading {
                    health: application.health(Health::ready(object, attempt)),
                    is_synced: application.is_compared() && application.sync_status() == "Synced",
                    stale_sync: application.stale_sync(),
                }
            }
            Err(why) => {
                let health = Health::ready(object, Digest::of(&live.uid));
                let health = health.with(State::Failed, "it cannot be read", &why);
                Reading { health, is_synced: false, stale_sync: None }
            }
        }
    })
}

struct Application<'a>(&'a Value);

impl Application<'_> {
    fn health(&self, ready: Health) -> Health {
        let (status, namespace) = (&self.0["status"], ready.object.key.namespace().to_owned());
        let with = |state, reason: &str, message: &Value| {
            ready.clone().with(state, reason, &controller_message(text(message), self.0))
        };
        // These end the comparison before it begins, so they cannot wait for `comparedTo`.
        if let Some(error) = self.condition(&["InvalidSpecError", "UnknownError", "DeletionError"])
        {
            return with(State::Failed, text(&error["type"]), &error["message"]);
        }
        if self.sync_status().is_empty() {
            let hint = format!(
                "not seen by Argo CD; if this lasts, add {namespace} to its --application-namespaces"
            );
            return ready.with(State::Progressing, &hint, "");
        }
        if !self.is_compared() {
            return ready.not_reconciled();
        }

        let (operation, health) = (self.operation(), text(&status["health"]["status"]));
        let phase = if self.is_operation_current() { text(&operation["phase"]) } else { "" };
        if let Some(error) = self.condition(&["ComparisonError"]) {
            // What was synced keeps running while the registry cannot be reached.
            let is_healthy = health == "Healthy";
            let state =
                if is_healthy && phase == "Succeeded" { State::Ready } else { State::Failed };
            let health = with(state, "ComparisonError", &error["message"]);
            return Health { may_be_a_failed_poll: is_healthy && phase.is_empty(), ..health };
        }
        match phase {
            "Failed" | "Error" if self.0["operation"].is_null() => {
                return with(State::Stalled, "SyncFailed", &operation["message"]);
            }
            // Between two tries it has a finishing time, and the message is the error.
            "Running" if self.has_retried() => {
                let failed = with(State::Failed, "SyncFailed", &operation["message"]);
                return Health { is_in_a_try: operation["finishedAt"].is_null(), ..failed };
            }
            _ => {}
        }
        // With a failed sync of another spec on record, it is about that one.
        let is_about_another = phase.is_empty() && self.has_operation_failed();
        if let Some(error) = self.condition(&["SyncError"]).filter(|_| !is_about_another) {
            return with(State::Failed, "SyncError", &error["message"]);
        }

        let summary = format!("{}, {health}", self.sync_status());
        match (self.sync_status(), health) {
            _ if !self.0["operation"].is_null() => ready.with(State::Progressing, "syncing", ""),
            ("Synced", "Healthy") if self.stale_sync().is_some() => {
                ready.with(State::Progressing, "the last sync has failed, and another is due", "")
            }
            ("Synced", "Healthy") => ready,
            ("Synced", "Degraded") => with(State::Failed, &summary, &status["health"]["message"]),
            _ => ready.with(State::Progressing, &summary, ""),
        }
    }

    fn stale_sync(&self) -> Option<StaleSync> {
        let operation = self.operation();
        // A sync that a person has started is theirs to end.
        if self.is_operation_current() || operation["operation"]["initiatedBy"]["automated"] != true
        {
            return None;
        }
        let started_at = text(&operation["startedAt"]).to_owned();
        let is_failing = self.has_retried() || self.0["status"]["health"]["status"] == "Degraded";
        if operation["phase"] == "Running" && is_failing && !self.is_in_a_hook() {
            return Some(StaleSync::Retrying { started_at });
        }
        let has_started_none = self.is_compared() && self.0["operation"].is_null();
        if !(self.has_operation_failed() && has_started_none) {
            return None;
        }
        match self.sync_status() {
            "Synced" => {
                Some(StaleSync::Unfinished { started_at, operation: self.automated_sync() })
            }
            "OutOfSync" => Some(StaleSync::Failed { started_at }),
            // Which of the two it is shows once Argo CD can compare again.
            _ => None,
        }
    }

    /// Ending the sync would delete the hook, which may be in the middle of a migration.
    fn is_in_a_hook(&self) -> bool {
        let mut resources =
            self.operation()["syncResult"]["resources"].as_array().into_iter().flatten();
        resources.any(|it| it["hookType"].is_string() && it["hookPhase"] == "Running")
    }

    /// The operation that Argo CD would start if the objects differed.
    fn automated_sync(&self) -> Value {
        let spec = &self.0["spec"];
        let revision = text(&self.0["status"]["sync"]["revision"]);
        let mut sync = json!({"source": spec["source"], "revision": revision, "prune": true});
        if let Some(options) = spec.pointer("/syncPolicy/syncOptions") {
            sync["syncOptions"] = options.clone();
        }
        json!({"sync": sync, "initiatedBy": {"automated": true}, "retry": {"limit": RETRY_LIMIT}})
    }

    fn sync_status(&self) -> &str {
        text(&self.0["status"]["sync"]["status"])
    }

    fn operation(&self) -> &Value {
        &self.0["status"]["operationState"]
    }

    fn has_retried(&self) -> bool {
        self.operation()["retryCount"].as_i64().is_some_and(|count| count > 0)
    }

    fn has_operation_failed(&self) -> bool {
        matches!(text(&self.operation()["phase"]), "Failed" | "Error")
    }

    fn condition(&self, types: &[&str]) -> Option<&Value> {
        let conditions = self.0["status"]["conditions"].as_array()?;
        conditions.iter().find(|condition| types.contains(&text(&condition["type"])))
    }

    /// Whether the sync status and the health are about the current spec.
    fn is_compared(&self) -> bool {
        let (compared, spec) = (&self.0["status"]["sync"]["comparedTo"], &self.0["spec"]);
        ["source", "destination"].iter().all(|field| same(&compared[field], &spec[field]))
    }

    fn is_operation_current(&self) -> bool {
        let (operation, spec) = (self.operation(), &self.0["spec"]);
        let request = &operation["operation"]["sync"];
        let sources = [&request["source"], &operation["syncResult"]["source"]];
        // A person may choose other options for one sync.
        let has_same_options = operation["operation"]["initiatedBy"]["automated"] != true
            || same(&request["syncOptions"], &spec["syncPolicy"]["syncOptions"]);
        let source = sources.into_iter().find(|source| source.is_object());
        has_same_options && source.is_some_and(|source| same(source, &spec["source"]))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Argo CD leaves out empty fields when it copies a part of the spec.
fn same(a: &Value, b: &Value) -> bool {
    let is_empty = |value: &Value| {
        value.is_null() || value == false || value == "" || value.as_array() == Some(&Vec::new())
    };
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let mut keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            keys.all(|key| same(&a[key], &b[key]))
        }
        _ => a == b || (is_empty(a) && is_empty(b)),
    }
}
