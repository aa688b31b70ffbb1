//! What the operator tells a run, and what the run reports. The request and the report share one Secret,
//! which has the name of the Job.
//!
//! The operator may be upgraded while a run is under way. So add only fields that have a default.

use std::collections::BTreeMap;

use platform_mesh_api::{PlanStatus, StateMark};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{PackedText, SourceArtifact, StateMismatch, UnsavedState, secret_with};
use crate::base::Digest;
use crate::object::{DesiredObject, Key, ObjectRef};

/// A runner ignores the fields that it does not know. So a field that no run may ignore comes with a new key.
pub(crate) const REQUEST_KEY: &str = "request-2.json";
pub(crate) const REPORT_KEY: &str = "report.json";
const SECRET_TYPE: &str = "core.platform-mesh.io/module-run";

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RunRequest {
    pub module: String,
    pub artifact: SourceArtifact,
    pub path: String,
    pub variables: Value,
    pub variables_from: Vec<ObjectRef>,
    pub env_from: Vec<ObjectRef>,
    pub var_files: Vec<String>,
    pub backend_config_from: Vec<ObjectRef>,
    pub expects_default_backend: bool,
    pub workspace: Option<String>,
    /// See `DesiredModule::identity`.
    pub identity: Option<Digest>,
    pub destroys: bool,

    pub salt: String,
    pub epoch: u64,
    /// No plan has been applied yet, or none since everything was destroyed.
    pub is_first: bool,
    pub approved: Vec<String>,
    /// Whether a plan that destroys nothing needs no approval.
    pub is_automatic: bool,

    pub state: Option<StateMark>,
    pub adopt: Option<String>,
    /// The name of a snapshot.
    pub restore: Option<String>,
    pub has_own_backend: bool,
    pub backend: Option<Digest>,
    pub unsaved: Option<UnsavedState>,
    pub sealed_for: Option<Digest>,
}

/// The runner saves the report before each step that changes something, so a killed run's report is true.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RunReport {
    /// Whether `state`, `has_own_backend`, `backend`, `unsaved` and `sealed_for` are known.
    pub is_state_checked: bool,
    pub state: Option<StateMark>,
    pub has_own_backend: bool,
    /// A digest of where the state is kept.
    pub backend: Option<Digest>,
    pub unsaved: Option<UnsavedState>,
    /// `Some` if the state may be encrypted. The digest is of the state, and of the input whose key it is under.
    pub sealed_for: Option<Digest>,
    /// What has become of the state since it was recorded.
    pub hold: Option<ApprovalReason>,
    pub snapshots: Vec<String>,
    /// The snapshots that are not encrypted, although the state now is.
    pub exposed_snapshots: Vec<String>,
    pub failed_checks: Vec<String>,
    /// The Job whose lock this run has released.
    pub unlocked: Option<String>,
    /// The plan that the run has begun to apply.
    pub applied: Option<PlanStatus>,
    pub outputs: Option<BTreeMap<String, String>>,
    pub text: PackedText,
    /// The runner saves the result last, when the lock is free again.
    pub result: Option<RunResult>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunResult {
    /// There is nothing to change, or nothing any more.
    UpToDate,
    /// This plan is not applied.
    Planned(PlanStatus),
    /// Another try may work.
    Failed(String),
    /// The input must be corrected.
    Refused(String),
    /// Someone else holds the lock.
    Locked(String),
    /// The state is not the one on record.
    WrongState(StateMismatch),
    /// The run was stopped from outside.
    Killed(String),
    /// The input changed before the run began.
    Superseded,
}

/// Why the next plan waits for approval also in Automatic mode.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ApprovalReason {
    Killed,
    Restored,
    Adopted,
    ChangedOutside,
    NoBackend,
    OtherBackend,
}

impl ApprovalReason {
    pub fn cause(self) -> &'static str {
        match self {
            Self::Killed => "a run was killed, and may have made what the state does not show",
            Self::Restored => "the state was restored from a snapshot",
            Self::Adopted => "the state was adopted",
            Self::ChangedOutside => "someone else has changed the state",
            Self::NoBackend => {
                "no backend was found, so the state starts empty in a Secret; Flux drops symbolic links such \
                 as a linked backend.tf, and `stateBackend: Kubernetes` says that none is meant to be there"
            }
            Self::OtherBackend => "the backend or the workspace has changed",
        }
    }
}

impl RunRequest {
    pub fn secret(&self, module: &Key, target: ObjectRef) -> DesiredObject {
        let json = serde_json::to_vec(self).unwrap_or_default();
        secret_with(module, target, SECRET_TYPE, [(REQUEST_KEY, &json[..])])
    }
}

impl RunReport {
    pub fn ending_with(result: RunResult) -> Self {
        Self { result: Some(result), ..Self::default() }
    }

    /// The Secret has the report and no request, so that no runner can begin.
    pub fn secret(&self, module: &Key, target: ObjectRef) -> DesiredObject {
        let json = serde_json::to_vec(self).unwrap_or_default();
        secret_with(module, target, SECRET_TYPE, [(REPORT_KEY, &json[..])])
    }
}
