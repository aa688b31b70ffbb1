//! A Resource, as `status` shows it.

use super::{Need, Unresolved};
use crate::object::Live;

/// What a Resource is for, and whether OCM has resolved it.
pub struct ResourceSummary {
    /// The namespace of the release that the Resource sets versions in, if the Resource names a namespace.
    pub release_namespace: Option<String>,
    pub release_name: String,
    pub resolution: Resolution,
}

/// What OCM has said about a Resource's current spec.
pub enum Resolution {
    Resolved { version: String },
    Failed(String),
    Pending,
}

impl Live {
    /// What OCM says about a Resource that it has not resolved: in a word, and in full.
    pub fn resource_message(&self) -> Option<(String, String)> {
        let Unresolved { reason, cause, .. } = self.as_resource().answer(Need::Nothing).err()?;
        cause.map(|cause| (reason.unwrap_or_else(|| cause.clone()), cause))
    }

    /// `None` for a Resource that names no release.
    pub fn resource_summary(&self) -> Option<ResourceSummary> {
        let view = self.as_resource();
        let release = view.role.as_ref().ok()?.as_ref()?.release();
        let resolution = match view.answer(Need::Nothing) {
            Ok(_) => {
                Resolution::Resolved { version: view.version().unwrap_or_default().to_owned() }
            }
            Err(Unresolved { has_failed: true, cause, .. }) => {
                Resolution::Failed(cause.unwrap_or_default())
            }
            Err(_) => Resolution::Pending,
        };
        Some(ResourceSummary {
            release_namespace: release.namespace.clone(),
            release_name: release.name.clone(),
            resolution,
        })
    }
}
