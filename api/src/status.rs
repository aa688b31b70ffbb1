use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ConditionType, PinStatus, RolloutState, RolloutStatus};

/// What the operator last observed.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlatformMeshStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// A digest of the profile that this status describes. An edit of the profile does not change the
    /// generation.
    pub observed_profile: Option<String>,
    /// One condition for each subroutine that is switched on, then `Ready`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The revision in force.
    pub revision: Option<i64>,
    /// The version of the platform's own OCM component that is in force.
    pub version: Option<String>,
    /// The newest revision that became Ready. This revision is always kept, to roll back to.
    pub last_ready_revision: Option<i64>,
    /// The plan that waits for approval.
    pub plan: Option<PlanStatus>,
    /// True while `spec.rollbackTo` blocks an edit or a new version that came after the rollback.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held_by_rollback: bool,
    /// The revision that the platform has gone back to, while `spec.rollbackTo` or a failed rollout
    /// keeps it there. The field is set once every component is back.
    pub rolled_back_to: Option<i64>,
    /// The rollout of the revision in force, if the revision was recorded with `spec.rollout`.
    pub rollout: Option<RolloutStatus>,
    /// The value of the annotation `core.platform-mesh.io/retry` that was last acted on.
    pub last_handled_retry: Option<String>,
    /// How many components are Ready, as in `20/24`.
    pub ready_components: Option<String>,
    /// Every component, with its version and state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentStatus>,
    /// The guarded objects that their charts have dropped, and that stay, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<GuardedObject>,
    /// The pinned Resources, up to 500. The Resources for which OCM offers another version come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pins: Vec<PinStatus>,
    /// kcp's workspaces, with their observed phases.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kcp_workspaces: Vec<KcpWorkspace>,
    /// Which namespaces the operator trusts. The `plan` command reads this field.
    pub tenancy: Option<TenancyStatus>,
    /// The operator never sets this field, which exists because the Go operator's CRD has it.
    pub next_reconcile_time: Option<Time>,
}

impl PlatformMeshStatus {
    /// The condition of that type.
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_.as_str())
    }
}

/// The operator's `--trusted-namespaces` and `--tenant-service-account`.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TenancyStatus {
    /// The trusted namespaces, or `*` for all. The list is empty if the PlatformMesh belongs to a tenant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trusted_namespaces: Vec<String>,
    /// The ServiceAccount that a tenant's releases run as.
    pub tenant_service_account: String,
}

/// A change that waits for approval.
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlanStatus {
    /// The plan's id, to put in `spec.approval.approvePlan`.
    pub id: String,
    /// How many objects the plan creates.
    pub add: i64,
    /// How many objects the plan changes.
    pub change: i64,
    /// How many objects the plan deletes.
    pub remove: i64,
    /// The releases that the plan uninstalls, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<String>,
    /// The plan's changes that are more than an update, up to 200. The `plan` command shows all changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub impacts: Vec<ImpactStatus>,
    /// The outputs that a Module's plan changes, up to 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

/// A change that is more than an update.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ImpactStatus {
    /// What the change does to the object.
    #[serde(rename = "type")]
    pub type_: ImpactType,
    /// The kind of the release, or `Secret` for a kubeconfig.
    pub kind: String,
    /// The release or the Secret, as `namespace/name`.
    pub object: String,
    /// Whether Flux or Argo CD deletes what the release has installed.
    pub uninstalls: bool,
    /// The guarded objects that the change deletes, up to 20.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deletes: Vec<GuardedObject>,
    /// The change in words, with its cause.
    pub message: String,
}

/// What a change does to what is running.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ImpactType {
    /// Something is installed, or changed in place.
    Update,
    /// A release is uninstalled, and installed again.
    Reinstall,
    /// Another release replaces the release.
    Move,
    /// A release leaves the platform.
    Removal,
    /// A kubeconfig is deleted, or its token stops working.
    Revocation,
    /// Guarded objects that a release has dropped are deleted.
    Deletion,
}

/// One infra entry or service.
#[serde_with::skip_serializing_none]
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentStatus {
    /// The name of the component's release and source.
    pub name: String,
    /// The namespace of the component's release and source.
    pub namespace: String,
    /// The chart's version that the component was last given.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The chart's version that the input asks for, while a rollout or a failure keeps the component on another.
    pub desired_version: Option<String>,
    /// The chart's version that the component last ran well with, while a rollout tries another.
    pub last_good_version: Option<String>,
    /// The component's state.
    pub state: ComponentState,
    /// Why the component is not Ready.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Where the component is in a rollout that is under way.
    pub rollout: Option<RolloutState>,
    /// When the component failed, if it has not recovered since.
    pub failing_since: Option<Time>,
    /// The Pod that the message is about.
    pub pod: Option<PodReference>,
}

/// A Pod that keeps a component from running.
#[serde_with::skip_serializing_none]
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PodReference {
    /// The Pod's namespace.
    pub namespace: String,
    /// The Pod's name.
    pub name: String,
    /// The container that has exited, if one has.
    pub container: Option<String>,
    /// Whether the kubelet starts that container again, so that its previous log has the cause.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarted: bool,
}

/// An object with data, which the operator guards.
#[serde_with::skip_serializing_none]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuardedObject {
    /// The component whose release has installed the object, as `namespace/name`.
    pub component: String,
    /// The object's API version.
    pub api_version: String,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, which is empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The object's UID, unless the operator cannot read the object.
    pub uid: Option<String>,
}

impl std::fmt::Display for GuardedObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

/// How far a component is.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug, Serialize, Deserialize, JsonSchema,
)]
pub enum ComponentState {
    /// The component's release has applied the current chart and values, and what it has installed is running.
    Ready,
    /// OCM has not resolved one of the component's Resources.
    Resolving,
    /// A plan that adds, reinstalls, moves or removes the component waits for approval.
    AwaitingApproval,
    /// The component's objects are written, and the release is not Ready yet.
    Progressing,
    /// The profile suspends the component's release.
    Suspended,
    /// Someone paused one of the component's objects, or the PlatformMesh is suspended.
    Paused,
    /// Someone else keeps changing, or owns, one of the component's objects.
    Contested,
    /// A write was refused, or the component's source or release failed.
    Failed,
    /// What the component's release has installed is gone or down.
    Degraded,
    /// The component is being deleted.
    Removing,
}

/// A workspace in kcp.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KcpWorkspace {
    /// The workspace's path.
    pub name: String,
    /// The workspace's phase.
    pub phase: String,
}
