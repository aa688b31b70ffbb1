//! The next status of an object, starting from the one that it has.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::follow::Change;
use crate::cluster::{items, text};
use crate::condition;

pub struct Status<'a> {
    object: &'a Value,
    value: Value,
    /// What each condition is stamped with. Flux does that, and OCM does not.
    generation: Option<&'a Value>,
}

impl<'a> Status<'a> {
    pub fn of_flux(object: &'a Value) -> Self {
        Self { generation: Some(&object["metadata"]["generation"]), ..Self::of(object) }
    }

    pub fn of(object: &'a Value) -> Self {
        let status = Some(&object["status"]).filter(|status| status.is_object());
        Self { object, value: status.cloned().unwrap_or(json!({})), generation: None }
    }

    pub fn set(&mut self, type_: &str, status: &str, reason: &str, message: &str) -> &mut Self {
        let mut new =
            json!({"type": type_, "status": status, "reason": reason, "message": message});
        if let Some(generation) = self.generation {
            new["observedGeneration"] = generation.clone();
        }
        let mut all = items(&self.value, "/conditions").to_vec();
        let old = all.iter().position(|it| it["type"] == type_);
        let unchanged = old.map(|index| &all[index]).filter(|old| old["status"] == status);
        new["lastTransitionTime"] =
            unchanged.map_or_else(now, |old| old["lastTransitionTime"].clone());
        match old {
            Some(index) => all[index] = new,
            None => all.push(new),
        }
        self.value["conditions"] = all.into();
        self
    }

    pub fn unset(&mut self, types: &[&str]) -> &mut Self {
        if let Some(all) = self.value.get_mut("conditions").and_then(Value::as_array_mut) {
            all.retain(|condition| !types.contains(&text(condition, "/type")));
        }
        self
    }

    pub fn remove(&mut self, fields: &[&str]) -> &mut Self {
        if let Some(all) = self.value.as_object_mut() {
            all.retain(|field, _| !fields.contains(&field.as_str()));
        }
        self
    }

    /// Marks the request to reconcile as handled, and returns whether there is a new one.
    pub fn take_request(&mut self) -> bool {
        let request = &self.object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
        let is_new = request.is_string() && *request != self.value["lastHandledReconcileAt"];
        if is_new {
            self.value["lastHandledReconcileAt"] = request.clone();
        }
        is_new
    }

    /// Flux has begun a try.
    pub fn progressing(&mut self) -> &mut Self {
        self.unset(&["Stalled"]).set(
            "Ready",
            "Unknown",
            "Progressing",
            "reconciliation in progress",
        );
        self.set("Reconciling", "True", "Progressing", "reconciliation in progress")
    }

    pub fn succeeded(&mut self, reason: &str) -> &mut Self {
        self.observed().unset(&["Reconciling", "Stalled"]);
        self.set("Ready", "True", reason, "set by the stand-in")
    }

    pub fn will_retry(&mut self) -> &mut Self {
        self.set("Reconciling", "True", "ProgressingWithRetry", "retrying")
    }

    pub fn stalled(&mut self, reason: &str, message: &str) -> &mut Self {
        self.observed().unset(&["Reconciling"]).set("Stalled", "True", reason, message)
    }

    pub fn observed(&mut self) -> &mut Self {
        self.value["observedGeneration"] = self.object["metadata"]["generation"].clone();
        self
    }

    /// The write, unless the object has this status already.
    pub fn write(&self) -> Option<Change> {
        (self.value != self.object["status"]).then(|| Change::Status(self.value.clone()))
    }
}

impl Deref for Status<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl DerefMut for Status<'_> {
    fn deref_mut(&mut self) -> &mut Value {
        &mut self.value
    }
}

/// A Flux object's condition at its current generation, or null.
pub fn current<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let found = condition(object, type_);
    if found["observedGeneration"] == object["metadata"]["generation"] {
        found
    } else {
        &Value::Null
    }
}

pub fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

pub fn now() -> Value {
    format!("{:.0}", jiff::Timestamp::now()).into()
}
