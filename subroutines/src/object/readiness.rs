//! What the status of someone else's object says.

use serde::Deserialize;
use serde_json::Value;

/// How far a release or source is. The text is a reason and never a controller's message, since
/// Helm's errors quote values.
#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    /// Ready at its current generation.
    Ready,
    /// Its controller does not look at it.
    Suspended,
    /// On its way.
    Progressing(String),
    /// Its controller tried, and failed.
    Failed(String),
}

/// The conventional parts of a status.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Observed {
    /// The generation that the status describes.
    pub observed_generation: Option<i64>,
    conditions: Option<Vec<ObservedCondition>>,
}

/// A condition of any object.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct ObservedCondition {
    /// Its type.
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// The generation that it describes.
    pub observed_generation: Option<i64>,
}

impl Observed {
    /// The condition of that type.
    pub fn condition(&self, type_: &str) -> Option<&ObservedCondition> {
        self.conditions.iter().flatten().find(|condition| condition.type_ == type_)
    }

    pub(crate) fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    pub(super) fn readiness(&self, generation: i64) -> Readiness {
        let current = self.condition("Ready").filter(|ready| {
            ready.observed_generation.or(self.observed_generation) == Some(generation)
        });
        match current {
            None => Readiness::Progressing("not reconciled yet".into()),
            Some(ready) if ready.status == "True" => Readiness::Ready,
            Some(ready) if ready.status == "False" && ready.reason.contains("Fail") => {
                Readiness::Failed(ready.reason.clone())
            }
            Some(ready) => Readiness::Progressing(ready.reason.clone()),
        }
    }
}

pub(super) fn argo_readiness(application: &Value) -> Readiness {
    let status = &application["status"];
    // An Application has no observedGeneration; what it was last compared to stands in for one.
    let (compared, source) =
        (&status["sync"]["comparedTo"]["source"], &application["spec"]["source"]);
    let is_stale = compared.is_object()
        && ["/repoURL", "/targetRevision", "/helm/values"]
            .iter()
            .any(|field| compared.pointer(field) != source.pointer(field));
    match (status["sync"]["status"].as_str(), status["health"]["status"].as_str()) {
        (Some("Synced"), Some("Healthy")) if !is_stale => Readiness::Ready,
        (Some(sync), Some("Degraded")) if !is_stale => {
            Readiness::Failed(format!("{sync}, Degraded"))
        }
        (Some(sync), Some(health)) if !is_stale => {
            Readiness::Progressing(format!("{sync}, {health}"))
        }
        _ => Readiness::Progressing("not reconciled yet".into()),
    }
}
