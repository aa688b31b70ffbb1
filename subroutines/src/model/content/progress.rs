//! How far the open rollouts are. These types are part of the stored format.
//!
//! A revision has the progress at its start. Later progress is in a small Secret of its own, so that a step
//! writes a few bytes for each component and not the revision again.

use std::collections::BTreeMap;

use jiff::Timestamp;
use platform_mesh_api::RolloutState::{self, Done, Failed, Moving, Waiting};
use serde::{Deserialize, Serialize};

use super::Approver;
use crate::object::Key;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    pub(crate) states: MemberStates,
    /// For the members that are moving or have failed.
    pub(crate) trials: BTreeMap<Key, Trial>,
    /// The latest requests, oldest first.
    pub retries: Vec<HandledRetry>,
    /// Another UID tells of a restore.
    pub(crate) mesh_uid: String,
}

/// In the order of the members, and stored as one letter for each member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct MemberStates(pub Vec<RolloutState>);

const LETTERS: [(char, RolloutState); 4] =
    [('w', Waiting), ('m', Moving), ('d', Done), ('f', Failed)];

impl From<MemberStates> for String {
    fn from(MemberStates(states): MemberStates) -> Self {
        let letter = |state| {
            LETTERS.iter().find(|(_, own)| *own == state).map_or('m', |(letter, _)| *letter)
        };
        states.into_iter().map(letter).collect()
    }
}

impl TryFrom<String> for MemberStates {
    type Error = &'static str;

    fn try_from(letters: String) -> Result<Self, Self::Error> {
        let state =
            |letter| LETTERS.iter().find(|(own, _)| *own == letter).map(|(_, state)| *state);
        letters.chars().map(state).collect::<Option<_>>().map(Self).ok_or("a state is not known")
    }
}

/// How a component fares with what it was last given.
#[serde_with::skip_serializing_none]
#[serde_with::apply(bool => #[serde(skip_serializing_if = "std::ops::Not::not")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Trial {
    /// When the timeout began to run. `None` while the wait is not the component's fault.
    pub since: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    /// The latest crash up to `ready_since`. A crash is compared with a crash, since both times are by a node's clock.
    pub known_crash: Option<Timestamp>,
    pub has_been_ready: bool,
    /// The component was failing when it began to move, and still is. That may be the old failure.
    pub has_old_failure: bool,
    /// Flux has spent a part of the timeout on earlier content.
    pub is_delayed: bool,
    /// The component is installed again after a restore, so only the timeout ends its tries.
    pub is_restored: bool,
    /// The component was done before that restore.
    pub has_soaked: bool,
    pub failure: Option<MemberFailure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemberFailure {
    /// The revision that was in force.
    pub revision: i64,
    pub message: String,
    /// A container has crashed during the soak time. The component may be up all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_crash: bool,
}

/// A value of the retry annotation that the operator has acted on.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HandledRetry {
    pub token: String,
    /// The revision that was in force.
    pub revision: i64,
    pub by: Option<Approver>,
    /// A rollback had halted, so the request was not for the content that had failed.
    pub(crate) is_for_rollback: bool,
}

impl Progress {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has(&self, state: RolloutState) -> bool {
        self.states.0.contains(&state)
    }

    pub(crate) fn count(&self, state: RolloutState) -> usize {
        self.states.0.iter().filter(|own| **own == state).count()
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.states.0.iter().all(|state| *state == Done)
    }

    /// The message of a member that has failed by a crash during its soak time.
    pub(crate) fn crash_of(&self, member: &Key) -> Option<&str> {
        self.trials
            .get(member)?
            .failure
            .as_ref()
            .filter(|failure| failure.is_crash)
            .map(|failure| &*failure.message)
    }

    pub(crate) fn has_handled(&self, token: &str) -> bool {
        self.retries.iter().any(|retry| retry.token == token)
    }

    /// The latest failure that has a message, with its member. Of several at once, the first by name counts.
    pub(crate) fn newest_failure(&self) -> Option<(&Key, &MemberFailure)> {
        let all =
            self.trials.iter().filter_map(|(key, trial)| Some((key, trial.failure.as_ref()?)));
        let told = all.filter(|(_, failure)| !failure.message.is_empty());
        told.rev().max_by_key(|(_, failure)| failure.revision)
    }
}
