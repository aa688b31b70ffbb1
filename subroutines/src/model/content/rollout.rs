//! What a revision stores about its rollout.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_mesh_api::RolloutState;
use serde::{Deserialize, Serialize};

use super::Component;
use crate::base::Digest;
use crate::model::ocm::ResolvedArtifact;
use crate::object::{DesiredObject, Key};

/// How the rollout begins. The rollout's progress is in an annotation of the revision's Secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RolloutRecord {
    /// The components that change, and those that had moved in a rollout which this rollout supersedes.
    pub members: BTreeMap<Key, Member>,
    /// The AppProject that allows what the waiting Applications keep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<DesiredObject>,
    /// The rollout is a rollback: dependants go first, and nothing soaks.
    pub is_reversed: bool,
    /// The PlatformMesh's retry annotation when the rollout began. Only a new value requests a retry.
    pub retry: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub state: RolloutState,
    /// The entry that the component keeps while it waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Arc<Component>>,
    pub is_new: bool,
}

/// A revision whose rollout failed and was undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedRollout {
    pub revision: i64,
    pub message: String,
    /// With `settings`, these digests tell whether the input still asks for the failed revision.
    pub(crate) components: BTreeMap<Key, Digest>,
    pub(crate) settings: Digest,
    /// What OCM had resolved. After a restart, OCM's older answers would look like a changed input.
    pub(crate) artifacts: BTreeMap<Key, Arc<ResolvedArtifact>>,
    pub(crate) version: Option<String>,
}
