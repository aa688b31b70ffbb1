//! What the status of someone else's object says.

use serde::Deserialize;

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
