//! The Module resource: an OpenTofu module that is planned, approved and applied.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Toleration, VolumeMount};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::{free_form, free_form_list, or_empty};
use crate::{ApprovalMode, DeletionPolicy, PlanStatus};

/// An OpenTofu module that the operator plans and applies, in Jobs.
#[serde_with::skip_serializing_none]
#[serde_with::apply(Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")])]
#[derive(CustomResource, Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.platform-mesh.io",
    version = "v1alpha1",
    kind = "Module",
    plural = "modules",
    namespaced,
    status = "ModuleStatus",
    doc = "An OpenTofu module that the operator plans and applies, in Jobs.",
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type=='Ready')].reason"}"#,
    printcolumn = r#"{"name":"Plan","type":"string","jsonPath":".status.plan.id"}"#,
    printcolumn = r#"{"name":"Revision","type":"string","priority":1,"jsonPath":".status.lastAppliedRevision"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct ModuleSpec {
    /// The Flux source with the module's files, in the same namespace.
    pub source_ref: ModuleSourceRef,
    /// The module's folder in the source. Default: the root of the source.
    pub path: Option<String>,
    /// The values of the module's variables. These values take precedence over `variablesFrom`.
    #[schemars(default, schema_with = "free_form")]
    pub variables: Option<Value>,
    /// The Secrets and ConfigMaps whose keys are variables. Later entries win.
    pub variables_from: Vec<ModuleInputRef>,
    /// Files of variables, relative to `path`. Later files win, and `variablesFrom` wins over all files.
    pub var_files: Vec<String>,
    /// The Secrets and ConfigMaps whose keys are settings of the module's `backend` block. Later entries win.
    pub backend_config_from: Vec<ModuleInputRef>,
    /// `Kubernetes` confirms that a module without a `backend` block is meant to keep its state in a Secret.
    /// Otherwise the first plan of such a module waits for approval.
    pub state_backend: Option<DefaultBackend>,
    /// OpenTofu's workspace. Default: `default`.
    pub workspace: Option<String>,
    /// Further namespaces that get the Secret with the outputs. A tenant may name none.
    pub copy_outputs_to: Vec<String>,
    /// Settings of the Jobs' Pods.
    pub runner: Option<ModuleRunner>,
    /// The Secrets and ConfigMaps whose keys are OpenTofu's environment variables. Later entries win.
    pub env_from: Vec<ModuleInputRef>,
    /// The ServiceAccount of the Jobs. Default: `default`.
    pub service_account_name: Option<String>,
    /// Which plans wait for approval, and which plan is approved.
    pub approval: Option<ModuleApproval>,
    /// How often to plan although nothing has changed, such as `1h`. Default: never.
    pub drift_interval: Option<String>,
    /// How long one Job may take. Default: `1h`.
    pub timeout: Option<String>,
    /// When true, no Job is started. A running Job is left to finish.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub suspend: bool,
    /// With `Delete`, deleting the Module makes a plan that destroys its resources. Default: `Orphan`.
    pub deletion_policy: Option<DeletionPolicy>,
}

/// Where the state of a module without a `backend` block is kept.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum DefaultBackend {
    /// In a Secret beside the Module.
    Kubernetes,
}

/// Settings of the Pods of a Module's Jobs. The Pods stay within the Pod Security Standard `restricted`.
#[serde_with::skip_serializing_none]
#[serde_with::apply(
    Vec => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")],
    BTreeMap => #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")],
)]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleRunner {
    /// Further labels of the Pod.
    pub labels: BTreeMap<String, String>,
    /// Further annotations of the Pod.
    pub annotations: BTreeMap<String, String>,
    /// The container's `requests` and `limits`. Each amount replaces the operator's default for that resource.
    #[schemars(default, schema_with = "free_form")]
    pub resources: Option<Value>,
    /// The Pod's `nodeSelector`.
    pub node_selector: BTreeMap<String, String>,
    /// The Pod's `affinity`.
    #[schemars(default, schema_with = "free_form")]
    pub affinity: Option<Value>,
    /// The Pod's `tolerations`.
    pub tolerations: Vec<Toleration>,
    /// The Pod's `priorityClassName`.
    pub priority_class_name: Option<String>,
    /// The Pod's `runtimeClassName`.
    pub runtime_class_name: Option<String>,
    /// Further `volumes` of the Pod.
    #[schemars(schema_with = "free_form_list")]
    pub volumes: Vec<Value>,
    /// Where the container mounts those volumes.
    pub volume_mounts: Vec<VolumeMount>,
}

/// A Flux source.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ModuleSourceRef {
    /// The source's kind.
    pub kind: ModuleSourceKind,
    /// The source's name.
    pub name: String,
}

/// The kinds of source that can hold a module.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize, JsonSchema)]
pub enum ModuleSourceKind {
    /// Flux's GitRepository.
    GitRepository,
    /// Flux's OCIRepository.
    #[serde(rename = "OCIRepository")]
    OciRepository,
}

/// A Secret or a ConfigMap in the same namespace.
#[serde_with::skip_serializing_none]
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleInputRef {
    /// A Secret.
    pub secret_ref: Option<LocalName>,
    /// A ConfigMap.
    pub config_map_ref: Option<LocalName>,
}

/// An object in the same namespace.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LocalName {
    /// The object's name.
    pub name: String,
}

/// Which plans of a Module wait for approval.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleApproval {
    /// `Automatic` (default) needs approval only for plans that destroy or replace; `Manual` for every plan.
    pub mode: Option<ApprovalMode>,
    /// The id of the plan to apply, as `status.plan.id` or the `plan` command gives it.
    pub approve_plan: Option<String>,
}

/// What was last observed of a Module.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// One condition for each subroutine, then `Ready`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The plan that waits for approval.
    pub plan: Option<PlanStatus>,
    /// The revision of the source that the resources last agreed with.
    pub last_applied_revision: Option<String>,
    /// The revision of the source that the latest run uses.
    pub last_attempted_revision: Option<String>,
    /// The value of the annotation `reconcile.fluxcd.io/requestedAt` that was last acted on.
    pub last_handled_reconcile_at: Option<String>,
    /// The OpenTofu state that the operator has on record.
    pub state: Option<StateMark>,
    /// The value of the annotation `core.platform-mesh.io/adopt-state` that accepts the stored state as it
    /// is. The field is set only while the stored state does not match the record.
    pub state_to_adopt: Option<String>,
    /// The names of the module's outputs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

/// The identity and the version of an OpenTofu state.
#[derive(Clone, PartialEq, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StateMark {
    /// The id that OpenTofu assigned when it created the state.
    pub lineage: String,
    /// A number that grows with each change of the state.
    pub serial: i64,
    /// Whether the state is known to have no resources.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub empty: bool,
}
