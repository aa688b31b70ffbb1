//! What a revision stores about rollouts. These types are part of the stored format.
//!
//! A rollout is the change that one revision has brought, and has that revision's number. A rollout stays
//! open, also under later revisions, until each of its components is done.

use super::{Content, Revision};
use crate::model::ocm::ResolvedArtifact;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::RolloutState;
use serde::{Deserialize, Serialize};

use super::{Component, PlatformSettings};
use crate::base::Digest;
use crate::object::{DesiredObject, Key};

/// The open rollouts. A component that is no member has what the revision asks for, and has run well with it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RolloutRecord {
    pub members: BTreeMap<Key, Member>,
    /// The AppProject that allows what the waiting Applications keep.
    pub project: Option<DesiredObject>,
    pub origins: BTreeMap<i64, RolloutOrigin>,
    /// Only formats 1 to 3 have these two.
    #[serde(skip_serializing)]
    pub is_reversed: bool,
    #[serde(skip_serializing)]
    pub retry: String,
}

/// The record of a component in an open rollout.
#[serde_with::skip_serializing_none]
#[serde_with::apply(bool => #[serde(skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Member {
    /// The rollouts that the component's change is part of. A correction adds its own rollout.
    pub rollouts: BTreeSet<i64>,
    /// What the component was last given, and keeps while it waits.
    pub before: Option<Arc<Component>>,
    /// What the component last ran well with, if that is not `before`.
    pub good: Option<Arc<Component>>,
    /// The component has never run well.
    pub is_new: bool,
    /// The component goes back: after its dependants, without a soak, and past any halt.
    pub is_reversed: bool,
    /// The move deletes the component's workloads.
    pub reinstalls: bool,
    /// The change replaces content that has failed for the component.
    pub replaces_failure: bool,
    pub bar: Option<Bar>,
    /// What the rollout asked for before later edits of the values. A rollback keeps those edits.
    pub unedited: Option<Arc<Component>>,
    /// The open rollouts with which the component was done when this change came.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finished: Vec<FinishedPart>,
    /// Only formats 1 to 3 have the first state here.
    #[serde(skip_serializing)]
    pub state: Option<RolloutState>,
}

/// A change with which a component is done, and that is undone if its rollout fails elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FinishedPart {
    pub rollouts: BTreeSet<i64>,
    pub asked: Arc<Component>,
    /// What the component ran well with before.
    pub good: Option<Arc<Component>>,
}

/// A waiting component asks for what has failed for another component, which has since dropped it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bar {
    pub culprit: Key,
    pub suspects: BTreeSet<Digest>,
}

/// What the platform had before a rollout, apart from the rollout's members.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RolloutOrigin {
    pub version: Option<String>,
    /// Set if the rollout changes the settings.
    pub settings: Option<PlatformSettings>,
    /// The components that are removed once the rollout is complete.
    pub removed: BTreeMap<Key, Arc<Component>>,
}

impl RolloutOrigin {
    /// For the rollout from `given`, which has the platform's `version`, to `after`.
    pub fn between(given: &Revision, after: &Content, version: Option<String>) -> Self {
        let before = &given.content;
        let removed = before
            .components
            .iter()
            .filter(|(key, entry)| entry.release.is_some() && after.enabled(key).is_none());
        Self {
            version,
            settings: (before.settings != after.settings && given.lost_settings.is_none())
                .then(|| before.settings.clone()),
            removed: removed.map(|(key, entry)| (key.clone(), entry.clone())).collect(),
        }
    }
}

/// A rollout that has failed and was undone. Its content stays out of every later revision that lists it.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedRollout {
    /// The revision that was in force at the failure.
    pub revision: i64,
    /// See [`Self::rollout`].
    pub(crate) blamed: Option<i64>,
    pub message: String,
    /// The revision before the rollout.
    pub back_to: i64,
    /// The components that had moved and could not go back.
    pub stayed: BTreeSet<Key>,
    pub(crate) components: BTreeMap<Key, Undone>,
    /// The charts and images that were new to the failed components, or else their new values.
    pub(crate) suspects: BTreeSet<Digest>,
    /// The settings that were undone.
    pub(crate) settings: Option<Digest>,
    /// The platform's version that was undone.
    pub(crate) version: Option<String>,
    /// What OCM had resolved for the components whose entries are no longer on record.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) artifacts: BTreeMap<Key, Arc<ResolvedArtifact>>,
}

impl FailedRollout {
    /// The revision that had brought what has failed.
    pub fn rollout(&self) -> i64 {
        self.blamed.unwrap_or(self.revision)
    }

    pub fn components(&self) -> impl Iterator<Item = &Key> {
        self.components.keys()
    }

    /// The components that do not have what the input asks for.
    pub fn kept_back(&self) -> impl Iterator<Item = &Key> {
        self.components.keys().filter(|key| !self.stayed.contains(key))
    }
}

/// The failed revision, as formats 1 to 3 have it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct FormerFailure {
    pub revision: i64,
    pub message: String,
    pub components: BTreeMap<Key, Digest>,
    pub settings: Digest,
    pub artifacts: BTreeMap<Key, Arc<ResolvedArtifact>>,
    pub version: Option<String>,
}

/// What the input asks of a component that is kept back. With neither field, the input removes the component.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Undone {
    pub entry: Option<Arc<Component>>,
    /// Stands in for an entry that is no longer on record.
    pub digest: Option<Digest>,
    /// The component itself has failed.
    pub is_culprit: bool,
}
