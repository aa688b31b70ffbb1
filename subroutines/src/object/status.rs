//! What the status of someone else's object says.

use serde::Deserialize;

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
    pub(super) conditions: Option<Vec<ObservedCondition>>,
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
}
