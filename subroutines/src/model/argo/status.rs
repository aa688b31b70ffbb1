//! The status of an Application.
//!
//! The status has no `observedGeneration`, and instead repeats the source that it describes.

use crate::base::is_on;
use serde_json::{Value, json};

use crate::object::{ControllerRequest, annotate_operations, test_operation};

/// The number of retries that Argo CD gives its own automated syncs.
const RETRY_LIMIT: u32 = 5;

/// Makes Argo CD compare an Application again. Argo CD then removes the annotation.
pub(crate) const REFRESH_ANNOTATION: &str = "argocd.argoproj.io/refresh";

/// The sync option that keeps an Application from taking the objects of another Application.
pub(crate) const FAIL_ON_SHARED: &str = "FailOnSharedResource=true";
/// The sync option with which a sync leaves the fields of `ignoreDifferences` as they are.
pub(crate) const RESPECT_IGNORED: &str = "RespectIgnoreDifferences=true";

/// A sync of an earlier spec that keeps Argo CD from syncing the current one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StaleSync {
    /// Argo CD retries the sync for minutes with the original source, or waits for a workload without a limit.
    Stuck { started_at: String },
    /// The sync waits for a hook. Ending the sync deletes the hook, which may be in the middle of a migration.
    InAHook { started_at: String },
    /// The sync has failed for good. While the failure is on record, Argo CD does not try that source again,
    /// whatever else is corrected.
    Failed { started_at: String },
    /// The sync has failed for good, and the objects already match the current spec. Argo CD then starts no
    /// sync, although a hook may never have run. `operation` asks for a new sync.
    Unfinished { started_at: String, operation: Value },
}

impl StaleSync {
    /// Ends the sync, as `argocd app terminate-op` does, so that a correction does not wait behind its
    /// retries. Later requests make Argo CD sync the current spec. A hook is ended only if the current spec
    /// `replaces_failure`.
    pub fn request(&self, replaces_failure: bool) -> Option<ControllerRequest> {
        let test = |field: &str, value: &str| {
            test_operation(&format!("/status/operationState/{field}"), value)
        };
        let clear_record = json!({"op": "remove", "path": "/status/operationState"});
        let (field, operations) = match self {
            Self::InAHook { .. } if !replaces_failure => return None,
            Self::Stuck { started_at } | Self::InAHook { started_at } => {
                let phase = "/status/operationState/phase";
                let terminate = json!({"op": "replace", "path": phase, "value": "Terminating"});
                let tests = [test("startedAt", started_at), test("phase", "Running")];
                ("status.operationState.phase", [&tests[..], &[terminate]].concat())
            }
            Self::Failed { started_at } => {
                ("status.operationState", vec![test("startedAt", started_at), clear_record])
            }
            Self::Unfinished { started_at, operation } => (
                "operation",
                vec![
                    test("startedAt", started_at),
                    test_operation("/operation", Value::Null),
                    clear_record,
                    json!({"op": "add", "path": "/operation", "value": operation}),
                ],
            ),
        };
        Some(ControllerRequest { field: field.into(), operations })
    }
}

/// A whole live Application.
pub(crate) struct Application<'a>(pub &'a Value);

impl Application<'_> {
    pub fn stale_sync(&self) -> Option<StaleSync> {
        let operation = self.operation();
        // The operator never ends a sync that a person has started.
        if self.is_operation_current() || operation["operation"]["initiatedBy"]["automated"] != true
        {
            return None;
        }
        let started_at = text(&operation["startedAt"]).to_owned();
        let is_failing = self.has_retried() || self.0["status"]["health"]["status"] == "Degraded";
        if operation["phase"] == "Running" {
            let awaits_health =
                text(&operation["message"]).starts_with("waiting for healthy state");
            return match self.is_in_a_hook() {
                true => Some(StaleSync::InAHook { started_at }),
                false => (is_failing || awaits_health).then_some(StaleSync::Stuck { started_at }),
            };
        }
        let has_started_none = self.is_compared() && self.0["operation"].is_null();
        if !(self.has_operation_failed() && has_started_none) {
            return None;
        }
        match self.sync_status_of_the_chart() {
            "Synced" => {
                Some(StaleSync::Unfinished { started_at, operation: self.automated_sync() })
            }
            "OutOfSync" => Some(StaleSync::Failed { started_at }),
            // Whether the Application is in sync shows only once Argo CD can compare again.
            _ => None,
        }
    }

    /// Starts a new sync if Argo CD has given up, and else makes it fetch the chart again.
    pub fn retry_request(&self) -> Option<ControllerRequest> {
        if !self.0["operation"].is_null() {
            return None;
        }
        if self.has_operation_failed() && self.is_compared() && self.sync_status() != "Unknown" {
            let started_at = text(&self.operation()["startedAt"]).to_owned();
            return StaleSync::Unfinished { started_at, operation: self.automated_sync() }
                .request(false);
        }
        let has_annotations = self.0["metadata"]["annotations"].is_object();
        let operations = annotate_operations(has_annotations, REFRESH_ANNOTATION, "hard");
        Some(ControllerRequest { field: "metadata.annotations".into(), operations })
    }

    /// Starts a sync, unless one is running. Argo CD heals an Application ever more slowly, or not at all.
    pub fn sync_request(&self) -> Option<ControllerRequest> {
        let operations = vec![
            test_operation("/operation", Value::Null),
            json!({"op": "add", "path": "/operation", "value": self.automated_sync()}),
        ];
        (self.0["operation"].is_null() && self.is_compared())
            .then(|| ControllerRequest { field: "operation".into(), operations })
    }

    /// Whether the current spec has been synced whole, and the latest sync repairs only the objects that differ.
    pub fn is_self_healing(&self) -> bool {
        let is_partial = |request: &Value| {
            request["initiatedBy"]["automated"] == true && is_on(&request["sync"]["resources"])
        };
        match &self.0["operation"] {
            // Argo CD clears the record of a sync when it asks for the next sync.
            next if self.operation().is_null() => {
                is_partial(next) && same(&next["sync"]["source"], &self.0["spec"]["source"])
            }
            _ => is_partial(&self.operation()["operation"]) && self.is_operation_current(),
        }
    }

    /// Whether Argo CD heals for the first time since the sync. Right after a sync its cache may still have the old
    /// objects, and then their health is the old one too.
    pub fn is_first_self_heal(&self) -> bool {
        let requests = [&self.0["operation"], &self.operation()["operation"]];
        requests.iter().find_map(|request| request["sync"]["autoHealAttemptsCount"].as_i64())
            == Some(1)
    }

    /// Ends a sync that is being retried. Argo CD deletes no Application while a sync runs.
    pub fn end_of_retries(&self) -> Option<ControllerRequest> {
        let is_failing = self.operation()["phase"] == "Running" && self.has_retried();
        let started_at = text(&self.operation()["startedAt"]).to_owned();
        StaleSync::Stuck { started_at }
            .request(false)
            .filter(|_| is_failing && !self.is_in_a_hook())
    }

    /// Whether the chart's objects are all synced, and others wait to be pruned.
    pub fn differs_only_by_dropped_objects(&self) -> bool {
        let resources = self.0["status"]["resources"].as_array().into_iter().flatten();
        let mut differing = resources
            .filter(|resource| resource["status"] != "Synced" && resource["hook"] != true)
            .peekable();
        differing.peek().is_some() && differing.all(|resource| resource["requiresPruning"] == true)
    }

    /// The sync status, in which objects do not count that Argo CD is not to prune by itself.
    pub fn sync_status_of_the_chart(&self) -> &str {
        let prunes = self.0.pointer("/spec/syncPolicy/automated/prune") == Some(&Value::Bool(true));
        match self.sync_status() {
            "OutOfSync" if !prunes && self.differs_only_by_dropped_objects() => "Synced",
            status => status,
        }
    }

    fn is_in_a_hook(&self) -> bool {
        let mut resources =
            self.operation()["syncResult"]["resources"].as_array().into_iter().flatten();
        resources.any(|item| item["hookType"].is_string() && item["hookPhase"] == "Running")
    }

    /// The operation that Argo CD would start if the objects differed.
    pub fn automated_sync(&self) -> Value {
        let spec = &self.0["spec"];
        let revision = text(&self.0["status"]["sync"]["revision"]);
        let mut sync = json!({"source": spec["source"], "revision": revision, "prune": true});
        if let Some(options) = spec.pointer("/syncPolicy/syncOptions") {
            sync["syncOptions"] = options.clone();
        }
        json!({"sync": sync, "initiatedBy": {"automated": true}, "retry": {"limit": RETRY_LIMIT}})
    }

    pub fn sync_status(&self) -> &str {
        text(&self.0["status"]["sync"]["status"])
    }

    pub fn operation(&self) -> &Value {
        &self.0["status"]["operationState"]
    }

    pub fn has_ever_synced(&self) -> bool {
        is_on(&self.0["status"]["history"]) || self.operation()["phase"] == "Succeeded"
    }

    pub fn has_retried(&self) -> bool {
        self.operation()["retryCount"].as_i64().is_some_and(|count| count > 0)
    }

    pub fn has_operation_failed(&self) -> bool {
        matches!(text(&self.operation()["phase"]), "Failed" | "Error")
    }

    pub fn condition(&self, types: &[&str]) -> Option<&Value> {
        types.iter().find_map(|type_| self.conditions(type_).next())
    }

    pub fn conditions(&self, type_: &str) -> impl Iterator<Item = &Value> {
        let all = self.0["status"]["conditions"].as_array().into_iter().flatten();
        all.filter(move |condition| condition["type"] == type_)
    }

    /// The SyncError condition, unless it is about an earlier sync. Argo CD removes the condition only at the
    /// next comparison, which is after a new sync has ended.
    pub fn current_sync_error(&self) -> Option<&Value> {
        let error = self.condition(&["SyncError"])?;
        let is_outdated = if self.has_operation_failed() {
            !self.is_operation_current()
        } else {
            // Other SyncErrors say why Argo CD starts no sync, and only the wording tells them apart.
            // The first wording is that of Argo CD 3.2, and the second that of 2.14 to 3.1.
            ["Failed last sync", "Failed sync attempt"]
                .iter()
                .any(|words| text(&error["message"]).starts_with(words))
        };
        (!is_outdated && self.0["operation"].is_null()).then_some(error)
    }

    /// Whether the sync status and the health are about the current spec.
    pub fn is_compared(&self) -> bool {
        let (compared, spec) = (&self.0["status"]["sync"]["comparedTo"], &self.0["spec"]);
        ["source", "destination"].iter().all(|field| same(&compared[field], &spec[field]))
    }

    pub fn is_operation_current(&self) -> bool {
        let (operation, spec) = (self.operation(), &self.0["spec"]);
        let request = &operation["operation"]["sync"];
        let sources = [&request["source"], &operation["syncResult"]["source"]];
        let (used, asked) = (&request["syncOptions"], &spec["syncPolicy"]["syncOptions"]);
        // The operator adds this option again while a sync without it is still under way.
        let unguarded =
            asked.as_array().into_iter().flatten().filter(|option| *option != FAIL_ON_SHARED);
        // A person may choose other options for one sync.
        let has_same_options = operation["operation"]["initiatedBy"]["automated"] != true
            || same(used, asked)
            || same(used, &unguarded.cloned().collect());
        let source = sources.into_iter().find(|source| source.is_object());
        has_same_options && source.is_some_and(|source| same(source, &spec["source"]))
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Argo CD leaves out empty fields when it copies a part of the spec.
pub(super) fn same(a: &Value, b: &Value) -> bool {
    let is_empty = |value: &Value| {
        value.is_null() || value == false || value == "" || value.as_array() == Some(&Vec::new())
    };
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let mut keys = [a, b].into_iter().filter_map(Value::as_object).flat_map(|m| m.keys());
            keys.all(|key| same(&a[key], &b[key]))
        }
        _ => a == b || (is_empty(a) && is_empty(b)),
    }
}
