//! What the status of someone else's object says.

use serde::Deserialize;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Observed {
    pub observed_generation: Option<i64>,
    pub(super) conditions: Option<Vec<ObservedCondition>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct ObservedCondition {
    #[serde(rename = "type")]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

impl Observed {
    pub fn condition(&self, type_: &str) -> Option<&ObservedCondition> {
        self.conditions.iter().flatten().find(|condition| condition.type_ == type_)
    }

    pub(crate) fn conditions(&self) -> impl Iterator<Item = &ObservedCondition> {
        self.conditions.iter().flatten()
    }

    pub(crate) fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }
}
