//! A Resource, as `status` shows it.

use serde_json::Value;

use super::{Answer, Need};
use crate::object::Live;

/// What a Resource is for, and how far OCM is with it.
pub struct ResourceSummary {
    /// The namespace of the release that it steers, if it names one.
    pub release_namespace: Option<String>,
    /// That release's name.
    pub release_name: String,
    /// What OCM has said.
    pub resolution: Resolution,
}

/// What OCM has said about a Resource's current spec.
pub enum Resolution {
    /// It has found the artifact.
    Resolved {
        /// The artifact's version.
        version: String,
    },
    /// It has given up, for this reason.
    Failed(String),
    /// Nothing yet.
    Pending,
}

impl Live {
    /// `None` for a Resource that steers no release.
    pub fn resource_summary(&self) -> Option<ResourceSummary> {
        let view = self.as_resource();
        let release = view.role.as_ref().ok()?.as_ref()?.release();
        let resolution = match view.answer(Need::Nothing) {
            Answer::Resolved(_) => {
                let resource: Value = self.decode().unwrap_or_default();
                let version =
                    resource["status"]["resource"]["version"].as_str().unwrap_or_default();
                Resolution::Resolved { version: version.to_owned() }
            }
            Answer::Failed(why) => Resolution::Failed(why),
            Answer::Pending => Resolution::Pending,
        };
        Some(ResourceSummary {
            release_namespace: release.namespace.clone(),
            release_name: release.name.clone(),
            resolution,
        })
    }
}
