//! The objects that an Application shares with another Application.

use std::fmt;

use serde_json::Value;

use super::status::{Application, text};
use crate::object::Key;

pub(crate) const ALLOW_SHARED: &str = "FailOnSharedResource=false";

/// An object of the chart that Argo CD tracks as part of another Application.
pub(crate) struct SharedObject {
    /// The object as `Kind/name`.
    pub id: String,
    pub application: Key,
}

impl SharedObject {
    /// Argo CD has one condition for each such object.
    pub fn all_of(application: &Application<'_>) -> Vec<Self> {
        let options = application.0["spec"]["syncPolicy"]["syncOptions"].as_array();
        let shares_on_purpose = options.is_some_and(|all| all.contains(&ALLOW_SHARED.into()));
        if shares_on_purpose || !application.is_compared() {
            return Vec::new();
        }
        let home = text(&application.0["status"]["controllerNamespace"]);
        let read = |condition: &Value| {
            let (id, both) = text(&condition["message"]).split_once(" is part of applications ")?;
            let (_, other) = both.split_once(" and ")?;
            let (namespace, name) = other.split_once('/').unwrap_or((home, other));
            Some(Self { id: id.to_owned(), application: Key::new(namespace, name) })
        };
        let mut all =
            Vec::from_iter(application.conditions("SharedResourceWarning").filter_map(read));
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all
    }
}

impl fmt::Display for SharedObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} belongs to the Application {}", self.id, self.application)
    }
}
