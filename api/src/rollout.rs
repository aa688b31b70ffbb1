use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a new revision reaches the components.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// `AllAtOnce` (default) writes every change at once. `Ordered` moves a component when its
    /// dependencies and the lower waves are Ready.
    pub strategy: Option<RolloutStrategy>,
    /// With `Ordered`: how many components may be moving or soaking at a time. Default: no limit.
    pub max_parallel: Option<i64>,
    /// How long a component must stay Ready before it is done, such as `2m`. Default: `0s`.
    pub soak: Option<String>,
    /// How long one component may take to become Ready. Default: `15m`.
    pub timeout: Option<String>,
    /// What happens when a component that has moved fails or times out. Default: `Halt`.
    pub on_failure: Option<OnFailure>,
}

/// When the changed components move.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum RolloutStrategy {
    /// All changed components move at once.
    AllAtOnce,
    /// Each component moves after its dependencies and the lower waves.
    Ordered,
}

/// What a failure does to a rollout.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    /// No further component moves.
    Halt,
    /// The components that have moved go back to the last revision that was Ready.
    Rollback,
}

/// How far the rollout of the revision in force is.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RolloutStatus {
    /// The revision that is rolled out.
    pub revision: i64,
    /// The rollout's phase.
    pub phase: RolloutPhase,
    /// The revision that the components go back to, or have gone back to.
    #[serde(default, rename = "backTo", skip_serializing_if = "Option::is_none")]
    pub back_to: Option<i64>,
    /// The cause of the failure, if the rollout has failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// How far a rollout is.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum RolloutPhase {
    /// Components are moving to the revision.
    Progressing,
    /// A component has failed, and nothing further moves.
    Halted,
    /// Components are going back, in reverse order.
    RollingBack,
    /// Every component has gone back.
    RolledBack,
    /// Every component has moved.
    Complete,
}

/// Where a component is in a rollout.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum RolloutState {
    /// The component keeps its previous chart and values.
    Waiting,
    /// The component's change is written, and the component is not Ready yet.
    Moving,
    /// The component is Ready, and must stay Ready for the soak time.
    Soaking,
    /// The component has been Ready for the soak time.
    Done,
    /// The component has failed or timed out.
    Failed,
}
