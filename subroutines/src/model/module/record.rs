//! All that the operator remembers about a Module. Like the state, the record outlives the Module.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use platform_mesh_api::{PlanStatus, StateMark};
use serde::{Deserialize, Serialize};

use super::{
    ApprovalReason, DesiredModule, ModuleObjects, PackedText, RunInput, RunReport, RunRequest,
    RunResult, UnsavedState, json_in, secret_with,
};
use crate::base::Digest;
use crate::model::content::Approver;
use crate::object::{DesiredObject, Key, Live};

const FORMAT: u32 = 1;
const KEY: &str = "record.json";
const SECRET_TYPE: &str = "core.platform-mesh.io/module";
const HISTORY_LIMIT: usize = 20;
const SNAPSHOT_LIMIT: usize = 10;

/// After this many applies in a row, no further apply follows without approval.
const MAX_APPLIES_IN_A_ROW: u32 = 3;
/// An apply that begins this soon after the previous apply may have been caused by it.
const IN_A_ROW: SignedDuration = SignedDuration::from_secs(30);
/// Like [`IN_A_ROW`], if a Secret or ConfigMap has changed, which may have taken another Module's run.
const IN_A_ROW_THROUGH_AN_INPUT: SignedDuration = SignedDuration::from_mins(10);

/// This is a stored format: add only fields that have a default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ModuleRecord {
    format: u32,
    /// The salt goes into every digest that users can see.
    pub(crate) salt: String,
    runs: u64,
    /// See `TofuPlan::id`.
    epoch: u64,
    pub(crate) active: Option<StartedRun>,
    /// The runs, oldest first. A run replaces its predecessor if that applied nothing and ended alike.
    pub history: Vec<FinishedRun>,
    /// The Job of the latest run that has ended, whose Secret is to be deleted.
    pub(crate) last_job: Option<String>,

    pub(crate) state: Option<StateMark>,
    pub(crate) has_own_backend: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    backend: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unsaved: Option<UnsavedState>,
    /// See `RunReport::sealed_for`.
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed_for: Option<Digest>,
    pub(crate) snapshots: Vec<String>,
    /// The snapshots that are to be deleted, because they show what is now encrypted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exposed_snapshots: Vec<String>,
    /// The value of the restore annotation that was last acted on.
    restored: Option<String>,

    pub(crate) hold: Option<ApprovalReason>,
    /// Whether the state has changed since the latest run.
    pub(super) is_outdated: bool,
    pub(super) failures_in_a_row: u32,
    applies_in_a_row: u32,

    pub(crate) applied_revision: Option<String>,
    pub(crate) outputs: Option<BTreeMap<String, String>>,
    /// The other namespaces that may have a Secret with the outputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_namespaces: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) failed_checks: Vec<String>,
    text: PackedText,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StartedRun {
    /// Run numbers count from 1.
    pub number: u64,
    pub job: String,
    pub started: Timestamp,
    pub revision: String,
    pub destroys: bool,
    pub(crate) input: Digest,
    code: Digest,
    restore: Option<String>,
    is_automatic: bool,
    /// The approved ids, each with who has signed for it.
    approvals: BTreeMap<String, Option<Approver>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FinishedRun {
    pub run: StartedRun,
    /// When the operator saw the run end.
    pub finished: Timestamp,
    /// The plan that the run has applied, or begun to apply.
    pub applied: Option<PlanStatus>,
    pub result: RunResult,
}

impl StartedRun {
    /// Whether all that the run may apply is still approved.
    pub(crate) fn has_approvals_of(&self, desired: &DesiredModule) -> bool {
        self.approvals.keys().all(|id| desired.approved.contains(id))
            && (desired.is_automatic || !self.is_automatic)
    }
}

impl FinishedRun {
    /// `None` if the run applied no approved plan, and `Some(None)` if nobody has signed the approval.
    pub fn approval(&self) -> Option<Option<&Approver>> {
        Some(self.run.approvals.get(&self.applied.as_ref()?.id)?.as_ref())
    }
}

impl ModuleRecord {
    /// `state` is what the status still knows, if an earlier record was lost. A restore request that is older
    /// than the record may have been met long ago, so it counts as met.
    pub(crate) fn new(salt: String, state: Option<StateMark>, restore: Option<String>) -> Self {
        Self { format: FORMAT, salt, state, restored: restore, ..Self::default() }
    }

    pub fn read(secret: &Live) -> Result<Self, String> {
        let key = &secret.key;
        let record = json_in::<Self>(secret, KEY)?;
        match record.filter(|_| secret.secret_type.as_deref() == Some(SECRET_TYPE)) {
            Some(record) if record.format == FORMAT => Ok(record),
            Some(Self { format, .. }) => {
                Err(format!("Secret {key} has format {format}, and needs a newer operator"))
            }
            None => Err(format!("Secret {key} is someone else's, and the Module needs its name")),
        }
    }

    pub(crate) fn secret(&self, module: &Key) -> DesiredObject {
        let json = serde_json::to_vec(self).unwrap_or_default();
        secret_with(module, ModuleObjects(module).record(), SECRET_TYPE, [(KEY, &json[..])])
    }

    pub fn last(&self) -> Option<&FinishedRun> {
        self.history.last()
    }

    fn last_apply(&self) -> Option<&FinishedRun> {
        self.history.iter().rfind(|finished| finished.applied.is_some())
    }

    /// What OpenTofu printed in the latest run: the diagnostics if the run failed, and else the plan.
    pub fn text(&self) -> String {
        self.text.text()
    }

    /// Whether the annotation asks for a restore that has not happened yet.
    pub(crate) fn must_restore(&self, desired: &DesiredModule) -> bool {
        desired.restore.is_some() && desired.restore != self.restored
    }

    /// Whether applying has not led to an empty plan, several times over.
    pub(crate) fn does_not_converge(&self) -> bool {
        self.applies_in_a_row >= MAX_APPLIES_IN_A_ROW
    }

    /// Whether a plan that destroys nothing may be applied without approval.
    pub(super) fn is_automatic(&self, desired: &DesiredModule) -> bool {
        self.may_be_automatic(desired) && self.hold.is_none()
    }

    /// Each run looks for a backend anew, and holds its own plan if it finds none.
    fn may_be_automatic(&self, desired: &DesiredModule) -> bool {
        desired.is_automatic
            && !desired.destroys
            && self.hold.is_none_or(|hold| hold == ApprovalReason::NoBackend)
            && !self.does_not_converge()
    }

    /// An encrypted state does not show that it is empty, so a run that has destroyed all counts too.
    pub(crate) fn may_have_resources(&self) -> bool {
        let is_destroyed = self.last().is_some_and(|last| {
            last.run.destroys && last.result == RunResult::UpToDate && !self.is_outdated
        });
        let is_empty = self.state.as_ref().is_none_or(|state| state.empty);
        // Only a new run can tell what a killed run has left in an encrypted state, or in another backend.
        let is_unknown = self.hold == Some(ApprovalReason::Killed);
        self.active.is_some() || (!is_destroyed && (is_unknown || !is_empty))
    }

    /// Records a state that someone else has changed.
    pub(crate) fn follow(&mut self, state: Option<StateMark>) {
        (self.state, self.is_outdated) = (state, true);
        self.hold.get_or_insert(ApprovalReason::ChangedOutside);
    }

    /// Returns the name of the new run's Job, and the request for the runner.
    pub(crate) fn start(
        &mut self,
        desired: &DesiredModule,
        input: &RunInput,
        approver: impl Fn(&str) -> Option<Approver>,
        now: Timestamp,
    ) -> (String, RunRequest) {
        if let Some(last) = self.history.last() {
            let rest =
                if last.run.input == input.digest { IN_A_ROW } else { IN_A_ROW_THROUGH_AN_INPUT };
            let has_rested =
                last.result == RunResult::UpToDate && now.duration_since(last.finished) > rest;
            if has_rested || last.run.code != input.code {
                self.applies_in_a_row = 0;
            }
            if last.run.input != input.digest {
                self.failures_in_a_row = 0;
            }
        }
        self.runs += 1;
        let series = Digest::of(&self.salt).short();
        let job = ModuleObjects(&desired.key).job_name(self.runs, &series[..4]);
        let restore = desired.restore.clone().filter(|_| self.must_restore(desired));
        let request = RunRequest {
            module: desired.key.name().into(),
            artifact: input.artifact.clone(),
            path: desired.path.clone(),
            variables: desired.variables.clone(),
            variables_from: desired.variables_from.clone(),
            env_from: desired.env_from.clone(),
            var_files: desired.var_files.clone(),
            backend_config_from: desired.backend_config_from.clone(),
            expects_default_backend: desired.expects_default_backend,
            workspace: desired.workspace.clone(),
            identity: Some(desired.identity()),
            destroys: desired.destroys,
            salt: self.salt.clone(),
            epoch: self.epoch,
            is_first: self.last_apply().is_none_or(|last| last.run.destroys),
            approved: desired.approved.clone(),
            is_automatic: self.may_be_automatic(desired),
            state: self.state.clone(),
            adopt: desired.adopt.clone(),
            restore: restore.as_ref().and_then(|v| Some(v.split_whitespace().next()?.into())),
            has_own_backend: self.has_own_backend,
            backend: self.backend,
            unsaved: self.unsaved.clone(),
            sealed_for: self.sealed_for,
        };
        self.active = Some(StartedRun {
            number: self.runs,
            job: job.clone(),
            started: now,
            revision: input.artifact.revision.clone(),
            destroys: desired.destroys,
            input: input.digest,
            code: input.code,
            restore,
            is_automatic: request.is_automatic,
            approvals: desired.approved.iter().map(|id| (id.clone(), approver(id))).collect(),
        });
        (job, request)
    }

    /// Records the report of the active run, which has ended with `result`.
    pub(crate) fn finish(&mut self, report: &RunReport, result: RunResult, now: Timestamp) {
        let Some(run) = self.active.take() else { return };
        self.last_job = Some(run.job.clone());
        if result == RunResult::Superseded {
            return;
        }
        self.record_state(&run, report);
        if report.applied.is_some() {
            (self.hold, self.epoch) = (None, self.epoch + 1);
        }
        match &result {
            RunResult::UpToDate | RunResult::Planned(_) => {
                self.failures_in_a_row = 0;
                self.applies_in_a_row += u32::from(report.applied.is_some());
            }
            _ => self.failures_in_a_row += 1,
        }
        if result == RunResult::UpToDate {
            // An empty plan of other code, as after a revert, does not show what the killed apply has made.
            let is_in_doubt = self.last_apply().is_some_and(|last| {
                matches!(last.result, RunResult::Killed(_)) && last.run.code != run.code
            });
            self.hold.take_if(|hold| !(is_in_doubt && *hold == ApprovalReason::Killed));
            self.applied_revision = Some(run.revision.clone());
            if report.applied.is_none() {
                self.applies_in_a_row = 0;
            }
        }
        if let RunResult::Killed(_) = result {
            (self.hold, self.epoch) = (Some(ApprovalReason::Killed), self.epoch + 1);
        }
        self.outputs = report.outputs.clone().or(self.outputs.take());
        self.failed_checks.clone_from(&report.failed_checks);
        (self.text, self.is_outdated) = (report.text.clone(), false);
        self.add_to_history(FinishedRun {
            run,
            finished: now,
            applied: report.applied.clone(),
            result,
        });
    }

    fn record_state(&mut self, run: &StartedRun, report: &RunReport) {
        if report.is_state_checked {
            (self.state, self.has_own_backend) = (report.state.clone(), report.has_own_backend);
            (self.backend, self.unsaved) = (report.backend, report.unsaved.clone());
            self.sealed_for = report.sealed_for;
            self.hold.take_if(|hold| *hold == ApprovalReason::NoBackend);
        }
        if report.hold == Some(ApprovalReason::Restored) && run.restore.is_some() {
            self.restored = run.restore.clone();
        }
        self.hold = report
            .hold
            .filter(|reason| {
                !matches!(reason, ApprovalReason::ChangedOutside | ApprovalReason::NoBackend)
            })
            .or(self.hold)
            .or(report.hold);
        self.snapshots.retain(|name| !report.snapshots.contains(name));
        self.snapshots.extend(report.snapshots.iter().cloned());
        self.exposed_snapshots.extend(report.exposed_snapshots.iter().cloned());
        self.snapshots.retain(|name| !report.exposed_snapshots.contains(name));
    }

    fn add_to_history(&mut self, mut finished: FinishedRun) {
        let repeats = |f: &mut FinishedRun| f.applied.is_none() && f.result == finished.result;
        self.history.pop_if(repeats);
        // Only the plan that waits needs its lists.
        let earlier = self.history.last_mut().and_then(|last| match &mut last.result {
            RunResult::Planned(plan) => Some(plan),
            _ => None,
        });
        for plan in earlier.into_iter().chain(&mut finished.applied) {
            (plan.impacts, plan.removals, plan.outputs) = Default::default();
        }
        self.history.push(finished);
        self.history.drain(..self.history.len().saturating_sub(HISTORY_LIMIT));
    }

    /// The exposed snapshots, and the oldest if there are too many.
    pub(crate) fn surplus_snapshots(&self) -> Vec<String> {
        let oldest = &self.snapshots[..self.snapshots.len().saturating_sub(SNAPSHOT_LIMIT)];
        [oldest, &self.exposed_snapshots].concat()
    }

    pub(crate) fn forget_snapshots(&mut self, deleted: &[String]) {
        for list in [&mut self.snapshots, &mut self.exposed_snapshots] {
            list.retain(|name| !deleted.contains(name));
        }
    }
}
