//! How far a rollout has got.
//!
//! It is written to the revision's Secret before a component moves. So neither a crash nor a restore
//! takes a component back to what it had, or forgets a halt.

use std::collections::BTreeMap;

use platform_mesh_api::RolloutPhase;
use platform_mesh_api::RolloutState::{self, Done, Failed, Waiting};
use serde::{Deserialize, Serialize};

use crate::model::argo::project::widened_project;
use crate::model::content::Revision;
use crate::model::revision::History;
use crate::object::Key;

pub(crate) const PROGRESS_ANNOTATION: &str = "core.platform-mesh.io/rollout";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RolloutProgress {
    /// Of each member. Soaking is not stored: it starts again after a restart.
    pub states: BTreeMap<Key, RolloutState>,
    pub failure: String,
    /// The latest request to retry that it has taken in.
    pub retry: String,
    /// Whether the Secret has it. If not, it is how the rollout begins.
    pub is_stored: bool,
}

/// The states are in the order of the members. Their names might not fit in an annotation.
#[derive(Serialize, Deserialize)]
struct StoredProgress {
    states: Vec<RolloutState>,
    failure: String,
    retry: String,
}

impl RolloutProgress {
    /// `None` if the revision has no rollout.
    pub fn of(revision: &Revision, history: &History) -> Option<Self> {
        let record = revision.rollout.as_ref()?;
        let text =
            history.secret(revision.number).and_then(|it| it.annotation(PROGRESS_ANNOTATION));
        // Without a readable one, the live objects show which components have moved.
        let stored = text.and_then(|text| serde_json::from_str::<StoredProgress>(text).ok());
        Some(match stored.filter(|it| it.states.len() == record.members.len()) {
            Some(StoredProgress { states, failure, retry }) => {
                let states = record.members.keys().cloned().zip(states).collect();
                Self { states, failure, retry, is_stored: true }
            }
            None => Self {
                states: record.members.iter().map(|(key, it)| (key.clone(), it.state)).collect(),
                retry: record.retry.clone(),
                ..Self::default()
            },
        })
    }

    pub fn to_annotation(&self) -> String {
        let Self { states, failure, retry, .. } = self.clone();
        let stored = StoredProgress { states: states.into_values().collect(), failure, retry };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    pub fn with_state(&self, state: RolloutState) -> impl Iterator<Item = &Key> {
        self.states.iter().filter(move |(_, it)| **it == state).map(|(key, _)| key)
    }

    pub fn is_halted(&self) -> bool {
        self.with_state(Failed).next().is_some()
    }

    pub fn is_complete(&self) -> bool {
        self.states.values().all(|state| *state == Done)
    }

    pub fn phase(&self, is_reversed: bool) -> RolloutPhase {
        match (self.is_complete(), is_reversed) {
            _ if self.is_halted() => RolloutPhase::Halted,
            (true, false) => RolloutPhase::Complete,
            (true, true) => RolloutPhase::RolledBack,
            (false, false) => RolloutPhase::Progressing,
            (false, true) => RolloutPhase::RollingBack,
        }
    }

    /// `revision`, in which each component that waits is as it was before. `None` if none waits.
    pub fn running(&self, revision: &Revision) -> Option<Revision> {
        self.with_state(Waiting).next()?;
        let (record, mut running) = (revision.rollout.as_ref()?, revision.clone());
        for key in self.with_state(Waiting) {
            match record.members.get(key).and_then(|member| member.before.clone()) {
                Some(before) => running.content.components.insert(key.clone(), before),
                None => running.content.components.remove(key),
            };
        }
        running.content.project =
            widened_project(revision.content.project.as_ref(), record.project.as_ref());
        Some(running)
    }
}
