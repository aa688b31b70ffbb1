//! What the chain gives to the status.

use jiff::Timestamp;
use platform_mesh_api::{KcpWorkspace, PinStatus};

use super::subroutines::{plan, release_health, rollout};
use crate::object::Key;
use crate::runtime::Blocked;
use crate::runtime::chain::Outcome;
use crate::runtime::cluster::Failure;

pub(super) struct ChainResult {
    pub ending: Result<Completed, Stopped>,
    /// When the token in each connection's Secret expires.
    pub tokens: Vec<(Key, Timestamp)>,
}

/// What the status is made of when every subroutine has had its turn.
#[derive(Default)]
pub(super) struct Completed {
    pub outcomes: Vec<(&'static str, Outcome)>,
    pub observed_profile: Option<String>,
    /// `None` while Plan is switched off.
    pub plan: Option<plan::PlanReport>,
    /// `None` without a revision in force.
    pub rollout: Option<rollout::RolloutOutput>,
    pub handled_retry: Option<String>,
    pub last_ready: Option<i64>,
    /// These two are `None` if they are not known.
    pub pins: Option<Vec<PinStatus>>,
    pub workspaces: Option<Vec<KcpWorkspace>>,
    pub health: release_health::PlatformHealth,
}

/// Why a pass did not get to its end.
pub(super) enum Stopped {
    UnreadableSpec(Blocked),
    FinalizerNotWritten(Blocked),
    /// With the subroutine whose part of the deletion is not done.
    TeardownNotDone(&'static str, Blocked),
}

impl From<Failure> for Stopped {
    fn from(failure: Failure) -> Self {
        Self::FinalizerNotWritten(failure.into())
    }
}

impl From<(&'static str, Blocked)> for Stopped {
    fn from((subroutine, blocked): (&'static str, Blocked)) -> Self {
        Self::TeardownNotDone(subroutine, blocked)
    }
}
