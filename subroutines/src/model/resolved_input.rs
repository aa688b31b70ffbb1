//! A valid input, together with the versions that OCM has resolved.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::content::Revision;
use super::profile::Blueprint;
use super::render::{Resolutions, ResolvedArtifacts};
use crate::object::Key;

/// A valid input, with the versions to render it on.
pub(crate) struct ResolvedInput<'a> {
    pub blueprint: &'a Arc<Blueprint>,
    pub resolutions: &'a Resolutions,
    pub artifacts: Arc<ResolvedArtifacts>,
    /// The version of the platform's own OCM component that goes with `artifacts`.
    pub version: Option<String>,
    /// The components for which OCM has a newer version than `artifacts`. Their edits wait for that version.
    pub settling: BTreeSet<Key>,
    /// The components whose OCM Component has an edit that is not resolved. A new component waits too.
    pub awaiting_ocm: BTreeSet<Key>,
}

impl<'a> ResolvedInput<'a> {
    /// The input at every version that OCM has resolved. The controller reaches the same versions once they
    /// have been unchanged for the settle time.
    pub fn latest(
        blueprint: &'a Arc<Blueprint>,
        resolutions: &'a Resolutions,
        in_force: Option<&Revision>,
    ) -> Self {
        let artifacts = resolutions
            .latest_artifacts(in_force.map(Revision::asked_artifacts).unwrap_or_default())
            .into();
        Self::new(blueprint, resolutions, artifacts, resolutions.platform_version.clone())
    }

    /// An input in which no component waits for a newer version.
    pub fn new(
        blueprint: &'a Arc<Blueprint>,
        resolutions: &'a Resolutions,
        artifacts: Arc<ResolvedArtifacts>,
        version: Option<String>,
    ) -> Self {
        Self {
            blueprint,
            resolutions,
            artifacts,
            version,
            settling: BTreeSet::new(),
            awaiting_ocm: BTreeSet::new(),
        }
    }
}
