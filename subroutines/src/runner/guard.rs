//! Keeps the state from being lost: checks the state against the record, and takes and restores snapshots.

use std::time::Duration;

use platform_mesh_api::{MODULE_LABEL, StateMark};
use serde_json::Value;

use super::RunStep;
use super::backend::{StateBackend, UNSAVED_STATE};
use super::namespace::RunNamespace;
use super::tofu::Tofu;
use crate::base::is_object_name;
use crate::model::module::{
    ApprovalReason, ModuleObjects, RunReport, RunRequest, RunResult, STATE_KEY, Snapshot,
    check_state, data_of, gunzip, gzip, is_ahead, mark_of,
};
use crate::object::{Key, Kind};

const MAX_SECRET: usize = 1 << 20;
/// An apply whose state does not fit into the Secret would make resources that no state knows.
const NEARLY_FULL: usize = 900 << 10;
/// The pause in seconds before each attempt to save a state that OpenTofu could not save.
const PAUSES: [u64; 6] = [0, 5, 15, 30, 60, 120];

#[derive(Clone, Copy)]
pub(super) struct StateGuard<'a> {
    pub tofu: &'a Tofu,
    pub backend: &'a StateBackend<'a>,
    pub namespace: &'a RunNamespace,
    pub module: &'a Key,
    pub request: &'a RunRequest,
}

impl StateGuard<'_> {
    /// Checks the state at the start of a run, after restoring a snapshot if the request names one.
    pub async fn check_or_restore(&self, report: &mut RunReport) -> RunStep<()> {
        let mut packed = self.backend.read(self.tofu).await?;
        if let Some(name) = &self.request.restore {
            self.restore(name, packed.as_deref(), report).await?;
            packed = self.backend.read(self.tofu).await?;
        }
        let found = mark(packed.as_deref())?;
        if report.hold.is_none() {
            let recorded = self.recorded(found.as_ref()).await?;
            report.hold = match check_state(recorded.as_ref(), found.as_ref()) {
                Ok(()) => is_ahead(recorded.as_ref(), found.as_ref())
                    .then_some(ApprovalReason::ChangedOutside),
                Err(mismatch) if mismatch.id == self.request.adopt => Some(ApprovalReason::Adopted),
                Err(mismatch) => return Err(RunResult::WrongState(mismatch)),
            };
        }
        (report.state, report.is_state_checked) = (found, true);
        report.has_own_backend = self.backend.is_modules_own();
        self.namespace.save(report).await.map_err(RunResult::Failed)
    }

    /// Checks the state again before the plan, since the lock was free meanwhile. Takes a snapshot,
    /// and returns the state's size.
    pub async fn check_again(&self, report: &mut RunReport) -> RunStep<usize> {
        let packed = self.backend.read(self.tofu).await?;
        let found = mark(packed.as_deref())?;
        check_state(report.state.as_ref(), found.as_ref()).map_err(RunResult::WrongState)?;
        if is_ahead(report.state.as_ref(), found.as_ref()) {
            report.hold.get_or_insert(ApprovalReason::ChangedOutside);
        }
        report.state = found;
        let Some(packed) = packed else { return Ok(0) };
        self.hide_values(&packed);
        if report.state.as_ref().is_some_and(|state| !state.empty) {
            self.snapshot(&packed, report).await?;
        }
        Ok(packed.len())
    }

    pub fn check_room(&self, size: usize) -> RunStep<()> {
        if !self.backend.is_modules_own() && size > NEARLY_FULL {
            return Err(RunResult::Refused(format!(
                "the state has {} KiB, and a Secret holds 1024; split the module, or give it a backend of its own",
                size >> 10
            )));
        }
        Ok(())
    }

    /// Records the state and takes a snapshot after an apply, however the apply has ended.
    pub async fn keep(&self, report: &mut RunReport) -> RunStep<()> {
        let unsaved = self.tofu.folder.join(UNSAVED_STATE);
        if let Ok(state) = std::fs::read(&unsaved) {
            self.save_errored(&state, report).await?;
        }
        let Some(packed) = self.backend.read(self.tofu).await? else { return Ok(()) };
        self.hide_values(&packed);
        report.state = mark(Some(&packed))?;
        self.snapshot(&packed, report).await
    }

    /// `state` is the only record of what was made.
    async fn save_errored(&self, state: &[u8], report: &mut RunReport) -> RunStep<()> {
        tracing::warn!("OpenTofu could not save the state, so the runner tries");
        let packed = gzip(state);
        let snapshot = self.snapshot(&packed, report).await;
        for pause in PAUSES {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            if self.backend.write(self.tofu, &packed).await.is_ok() {
                return Ok(());
            }
        }
        // The backend's state is now older than the recorded state, which stops every plan.
        report.state = mark(Some(&packed))?;
        snapshot.and(Err(RunResult::Killed("the state could not be saved after the apply".into())))
    }

    /// Where the record is lost together with the state, the snapshots still show that a state existed.
    async fn recorded(&self, found: Option<&StateMark>) -> RunStep<Option<StateMark>> {
        if self.request.state.is_some() || found.is_some_and(|state| !state.empty) {
            return Ok(self.request.state.clone());
        }
        let secrets = self.namespace.secrets(&ModuleObjects(self.module).selector()).await;
        Ok(Snapshot::all_in(&secrets.map_err(RunResult::Failed)?).pop().and_then(|last| last.state))
    }

    async fn restore(
        &self,
        name: &str,
        present: Option<&[u8]>,
        report: &mut RunReport,
    ) -> RunStep<()> {
        let target = ModuleObjects(self.module).named(Kind::SECRET, name);
        let secret = match is_object_name(name) {
            true => self.namespace.get(&target).await.map_err(RunResult::Failed)?,
            false => None,
        };
        let secret = secret.filter(|live| live.label(MODULE_LABEL) == Some(self.module.name()));
        let packed = secret.and_then(|live| data_of(&live).remove(STATE_KEY)).ok_or_else(|| {
            RunResult::Refused(format!(
                "this Module has no snapshot {name}; restore another, or remove the annotation"
            ))
        })?;
        mark_of(gunzip(&packed))
            .map_err(|_| RunResult::Refused(format!("the snapshot {name} cannot be read")))?;
        if let Some(present) = present {
            self.snapshot(present, report).await?;
        }
        tracing::info!(snapshot = name, "restoring the state");
        self.backend.write(self.tofu, &packed).await?;
        report.hold = Some(ApprovalReason::Restored);
        Ok(())
    }

    async fn snapshot(&self, packed: &[u8], report: &mut RunReport) -> RunStep<()> {
        if packed.len() > MAX_SECRET || self.backend.may_decrypt(self.tofu) {
            tracing::warn!(
                "no snapshot is taken of a state that is encrypted, or too large for a Secret"
            );
            return Ok(());
        }
        let snapshot = Snapshot::secret(self.module, packed, mark_of(gunzip(packed)).ok().as_ref());
        let name = snapshot.target().key.name().to_owned();
        if !report.snapshots.contains(&name) {
            // Create the snapshot even if it is on record, since someone may have deleted the Secret.
            self.namespace.create(&snapshot).await.map_err(RunResult::Failed)?;
            report.snapshots.push(name);
        }
        Ok(())
    }

    fn hide_values(&self, packed: &[u8]) {
        let state: Value = serde_json::from_reader(gunzip(packed)).unwrap_or_default();
        let resources = state["resources"].as_array().into_iter().flatten();
        for instance in resources.flat_map(|item| item["instances"].as_array()).flatten() {
            self.tofu.hide(&instance["attributes"]);
        }
        self.tofu.hide(&state["outputs"]);
    }
}

fn mark(packed: Option<&[u8]>) -> RunStep<Option<StateMark>> {
    packed.map(|bytes| mark_of(gunzip(bytes))).transpose().map_err(RunResult::WrongState)
}
