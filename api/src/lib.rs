//! The resources, their CRDs, and the names that users see. No I/O.

// The comments are the descriptions in the CRDs.
#![warn(missing_docs)]

mod condition;
mod crd;
mod fields;
mod kcp;
mod module;
mod pin;
mod provider;
mod rollout;
mod spec;
mod status;
mod wait;

pub use condition::{ConditionType, ModuleCondition, ProviderCondition, Reason};
pub use crd::{crd, crds};
pub use kcp::{DefaultApiBinding, ExtraWorkspace, Kcp, ProviderConnection, WorkspaceTypeRef};
pub use module::{
    DefaultBackend, LocalName, Module, ModuleApproval, ModuleInputRef, ModuleRunner,
    ModuleSourceKind, ModuleSourceRef, ModuleSpec, ModuleStatus, StateMark,
};
pub use pin::{Pin, PinStatus};
pub use provider::{
    FluxChart, KubeconfigSecret, ManagedProvider, ManagedProviderSpec, ManagedProviderStatus,
    OcmChart, PlatformMeshRef, ProviderRef, RegistryType, RuntimeDeployment,
};
pub use rollout::{OnFailure, Rollout, RolloutPhase, RolloutState, RolloutStatus, RolloutStrategy};
pub use spec::{
    Approval, ApprovalMode, DeletionPolicy, Exposure, FeatureToggle, Ocm, OcmName, PathStep,
    PlatformMesh, PlatformMeshSpec, ProfileRef,
};
pub use status::{
    ComponentState, ComponentStatus, GuardedObject, ImpactStatus, ImpactType, KcpWorkspace,
    PlanStatus, PlatformMeshStatus, PodReference, TenancyStatus,
};
pub use wait::{Wait, WaitTarget};

/// On a PlatformMesh, a Module or a ManagedProvider: approves the plan with this id, like
/// `spec.approval.approvePlan`.
pub const APPROVE_PLAN_ANNOTATION: &str = "core.platform-mesh.io/approve-plan";

/// On a PlatformMesh or a Module: `<plan id>@<uid> <user>`, who has approved that plan for the object
/// with that UID.
pub const APPROVED_BY_ANNOTATION: &str = "core.platform-mesh.io/approved-by";

/// On a PlatformMesh: `<request id>@<uid> <user>`, who has asked for that rollback or retry.
pub const REQUESTED_BY_ANNOTATION: &str = "core.platform-mesh.io/requested-by";

/// On a PlatformMesh: each new value asks for failed releases to be retried. The value is any word, such as
/// the time, and may be followed by a space and one component as `namespace/name`.
pub const RETRY_ANNOTATION: &str = "core.platform-mesh.io/retry";

/// With the value `disabled` on one of the operator's objects: the object is neither written nor pruned.
pub const RECONCILE_ANNOTATION: &str = "core.platform-mesh.io/reconcile";

/// With the value `true` on an object that someone else has created: the operator may adopt the object.
pub const ADOPT_ANNOTATION: &str = "core.platform-mesh.io/adopt";

/// On a PlatformMesh, set by the operator: `<number>@<uid>`, the PlatformMesh's newest revision and UID.
/// Unlike the status, the annotation survives a restore.
pub const REVISION_ANNOTATION: &str = "core.platform-mesh.io/revision";

/// Marks releases for users' selectors. Anyone can copy a label, so it never proves ownership.
pub const OPERATOR_CREATED_LABEL: &str = "core.platform-mesh.io/operator-created";

/// An operator handles only the objects whose value of this label equals `--debug-label-value`.
pub const DEBUG_LABEL: &str = "debug.platform-mesh.io";

/// A PlatformMesh's finalizer, which has the Go operator's name so that either operator can remove it.
pub const FINALIZER: &str = "platform-mesh.core.platform-mesh.io/finalizer";

/// The type of the Secrets that store revisions.
pub const REVISION_SECRET_TYPE: &str = "core.platform-mesh.io/revision";

/// On an object that the operator creates for a Provider or a ManagedProvider: the owner's kind and name.
pub const PROVIDER_OWNER_ANNOTATION: &str = "providers.platform-mesh.io/owner";

/// With the value `true` on a Provider or a ManagedProvider: the token lasts 7 days, and is renewed.
pub const EXPIRING_TOKEN_ANNOTATION: &str = "providers.platform-mesh.io/expiring-token";

/// On a Module: accepts the state that `status.stateToAdopt` stands for.
pub const ADOPT_STATE_ANNOTATION: &str = "core.platform-mesh.io/adopt-state";

/// On a Module: the snapshot to restore. Any word may follow after a space, so that the same snapshot can be
/// restored again.
pub const RESTORE_STATE_ANNOTATION: &str = "core.platform-mesh.io/restore-state";

/// On a Module's Jobs and Secrets: the Module's name.
pub const MODULE_LABEL: &str = "core.platform-mesh.io/module";
