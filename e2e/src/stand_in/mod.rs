//! Stand-ins for the controllers that cannot run here. They set statuses and install nothing.

mod argocd;
mod flux;
pub(crate) mod follow;
mod ocm;
mod steering;

use serde_json::{Value, json};

pub use self::argocd::ArgoCd;
pub use self::flux::Flux;
pub use self::ocm::Ocm;
use crate::cluster::items;

/// What a stand-in wants to change on one object.
pub(crate) enum Change {
    Status(Value),
    Finalizers(Vec<Value>),
}

impl Change {
    /// Replaces the status, unless it says all of this already. So a test can add to a status.
    fn status(object: &Value, mut status: Value) -> Option<Self> {
        if includes(&object["status"], &status) {
            return None;
        }
        let conditions = status.get_mut("conditions").and_then(Value::as_array_mut);
        for condition in conditions.into_iter().flatten() {
            condition["lastTransitionTime"] = format!("{:.0}", jiff::Timestamp::now()).into();
        }
        Some(Self::Status(status))
    }

    /// Adds or removes one finalizer.
    fn finalizer(object: &Value, finalizer: &str, wanted: bool) -> Option<Self> {
        let current = items(object, "/metadata/finalizers");
        if current.iter().any(|it| it == finalizer) == wanted {
            return None;
        }
        let others = current.iter().filter(|it| *it != finalizer).cloned();
        Some(Self::Finalizers(others.chain(wanted.then(|| finalizer.into())).collect()))
    }
}

pub(crate) fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => {
            part.iter().all(|(key, value)| includes(&whole[key], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| includes(a, b))
        }
        _ => whole == part,
    }
}

fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

fn ready_condition(ready: bool, reason: &str, message: &str) -> Value {
    let status = if ready { "True" } else { "False" };
    json!({"type": "Ready", "status": status, "reason": reason, "message": message})
}
