//! Keeps the state from being lost: checks the state against the record, restores snapshots, and rescues a state
//! that the backend has not taken.

use std::time::Duration;

use platform_mesh_api::StateMark;
use serde_json::Value;

use super::RunStep;
use super::backend::{StateBackend, UNSAVED_STATE};
use super::snapshots::SnapshotStore;
use super::tofu::Tofu;
use crate::model::module::{
    ApprovalReason, RunReport, RunRequest, RunResult, StateHeader, UnsavedState, check_state,
    gunzip, gzip, is_ahead,
};

/// The pause in seconds before each attempt to save a state that OpenTofu could not save.
const PAUSES: [u64; 5] = [0, 2, 5, 10, 20];

#[derive(Clone, Copy)]
pub(super) struct StateGuard<'a> {
    pub tofu: &'a Tofu,
    pub backend: &'a StateBackend<'a>,
    pub snapshots: SnapshotStore<'a>,
    pub request: &'a RunRequest,
}

impl StateGuard<'_> {
    /// Checks the state at the start of a run, after restoring a snapshot if the request names one.
    pub async fn check_or_restore(&self, report: &mut RunReport) -> RunStep<()> {
        let Self { backend, request, .. } = self;
        let mut packed = backend.read().await?;
        let has_moved = match request.backend {
            Some(recorded) => recorded != backend.location,
            None => request.state.is_some() && request.has_own_backend != backend.is_modules_own(),
        };
        // An unsaved state has no other home, so it moves into a new backend that has nothing.
        let is_vacant =
            || packed.as_deref().is_none_or(|it| StateHeader::of(it).is_ok_and(|it| it.mark.empty));
        let unsaved = request.unsaved.as_ref().filter(|_| has_moved && is_vacant());
        if let Some(name) = request.restore.as_ref().or(unsaved.map(|state| &state.snapshot)) {
            self.restore(name, packed.as_deref(), report).await?;
            packed = backend.read().await?;
        }
        let found = self.mark(packed.as_deref(), request.state.as_ref()).await?;
        if report.hold.is_none() {
            report.hold = self.compare(found.as_ref()).await?;
        }
        let is_first = request.is_first && found.as_ref().is_none_or(|state| state.empty);
        let may_lack_backend =
            is_first && !backend.is_modules_own() && !request.expects_default_backend;
        report.hold = (report.hold)
            .or(has_moved.then_some(ApprovalReason::OtherBackend))
            .or(may_lack_backend.then_some(ApprovalReason::NoBackend));
        (report.state, report.is_state_checked) = (found, true);
        report.sealed_for = request.sealed_for;
        (report.has_own_backend, report.backend) =
            (backend.is_modules_own(), Some(backend.location));
        self.save(report).await
    }

    /// Checks the state again before the plan, since the lock was free meanwhile. Takes a snapshot, and returns the state.
    pub async fn check_again(&self, report: &mut RunReport) -> RunStep<Option<Vec<u8>>> {
        let packed = self.backend.read().await?;
        let found = self.mark(packed.as_deref(), report.state.as_ref()).await?;
        check_state(report.state.as_ref(), found.as_ref()).map_err(RunResult::WrongState)?;
        if is_ahead(report.state.as_ref(), found.as_ref()) {
            report.hold.get_or_insert(ApprovalReason::ChangedOutside);
        }
        report.state = found;
        if let Some(packed) = &packed {
            self.hide_values(packed);
            if report.state.as_ref().is_some_and(|state| !state.empty) {
                self.snapshot(packed, report).await?;
            }
        }
        Ok(packed)
    }

    /// Records the state and takes a snapshot after a command that may have written, however the command has ended.
    pub async fn keep(&self, report: &mut RunReport) -> RunStep<()> {
        if let Ok(state) = std::fs::read(self.tofu.folder.join(UNSAVED_STATE)) {
            self.rescue(&gzip(&state), report).await?;
        }
        let Some(packed) = self.backend.read().await? else { return Ok(()) };
        self.hide_values(&packed);
        let found = self.mark(Some(&packed), report.state.as_ref()).await?;
        if std::mem::replace(&mut report.state, found) != report.state {
            self.snapshot(&packed, report).await?;
        }
        Ok(())
    }

    pub async fn save(&self, report: &RunReport) -> RunStep<()> {
        self.snapshots.namespace.save(report).await.map_err(RunResult::Failed)
    }

    /// Why a plan from the `found` state must wait, if it must.
    async fn compare(&self, found: Option<&StateMark>) -> RunStep<Option<ApprovalReason>> {
        let mut recorded = self.request.state.clone();
        // Where the record is lost together with the state, the snapshots still show that a state existed.
        if recorded.is_none() && found.is_none_or(|state| state.empty) {
            recorded = self.snapshots.list().await?.pop().and_then(|last| last.state);
        }
        let unsaved = self.request.unsaved.as_ref().map(UnsavedState::mismatch);
        match unsaved.map_or_else(|| check_state(recorded.as_ref(), found), Err) {
            Ok(()) => {
                Ok(is_ahead(recorded.as_ref(), found).then_some(ApprovalReason::ChangedOutside))
            }
            Err(mismatch) if mismatch.id == self.request.adopt => Ok(Some(ApprovalReason::Adopted)),
            Err(mismatch) => Err(RunResult::WrongState(mismatch)),
        }
    }

    /// `packed` is the only record of what was made, so it becomes a snapshot before anything else is tried.
    async fn rescue(&self, packed: &[u8], report: &mut RunReport) -> RunStep<()> {
        tracing::warn!("OpenTofu could not save the state, so the runner tries");
        let lack_of_room = self.backend.lack_of_room(packed.len());
        let mut cause =
            lack_of_room.clone().unwrap_or_else(|| "the backend has not taken it".into());
        let snapshot = self.snapshots.take_whole(packed, report).await;
        // From here on the backend's state is older than the recorded state, which stops every plan.
        report.state =
            Some(StateHeader::of(packed).map_err(|_| RunResult::Killed(cause.clone()))?.mark);
        report.unsaved = snapshot
            .as_ref()
            .ok()
            .map(|name| UnsavedState { snapshot: name.clone(), cause: cause.clone() });
        // The backend may work although the API server does not.
        let _ = self.save(report).await;
        for pause in PAUSES.into_iter().filter(|_| lack_of_room.is_none()) {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            match self.backend.write(packed).await {
                Ok(()) => {
                    report.unsaved = None;
                    return Ok(());
                }
                Err(RunResult::Failed(why) | RunResult::Locked(why)) => cause = why,
                Err(_) => {}
            }
        }
        Err(match snapshot {
            Ok(snapshot) => RunResult::WrongState(
                report.unsaved.insert(UnsavedState { snapshot, cause }).mismatch(),
            ),
            Err(_) => RunResult::Killed(format!(
                "the state after the apply is in no backend and no snapshot: {cause}"
            )),
        })
    }

    async fn restore(
        &self,
        name: &str,
        present: Option<&[u8]>,
        report: &mut RunReport,
    ) -> RunStep<()> {
        let packed = self.snapshots.read(name).await?.ok_or_else(|| {
            RunResult::Refused(format!(
                "this Module has no snapshot {name}; restore another, or remove the annotation"
            ))
        })?;
        let refusal =
            |why| RunResult::Refused(format!("the snapshot {name} cannot be restored: {why}"));
        StateHeader::of(&packed).map_err(|mismatch| refusal(mismatch.message))?;
        // Sealing also fails for a snapshot whose key the module no longer has.
        let packed = self.backend.cipher.seal(&packed).await?;
        if let Some(why) = self.backend.lack_of_room(packed.len()) {
            return Err(refusal(why));
        }
        if let Some(present) = present {
            self.snapshot(present, report).await?;
        }
        tracing::info!(snapshot = name, "restoring the state");
        self.backend.write(&packed).await?;
        report.hold = Some(ApprovalReason::Restored);
        Ok(())
    }

    async fn snapshot(&self, packed: &[u8], report: &mut RunReport) -> RunStep<()> {
        let cipher = self.backend.is_modules_own().then_some(&self.backend.cipher);
        self.snapshots.take(packed, cipher, report).await
    }

    /// Only a key shows whether an encrypted state is empty. The `known` mark may save decrypting it.
    async fn mark(
        &self,
        packed: Option<&[u8]>,
        known: Option<&StateMark>,
    ) -> RunStep<Option<StateMark>> {
        let Some(packed) = packed else { return Ok(None) };
        let StateHeader { mark, is_encrypted } =
            StateHeader::of(packed).map_err(RunResult::WrongState)?;
        if !is_encrypted {
            return Ok(Some(mark));
        }
        if let Some(known) =
            known.filter(|known| (&known.lineage, known.serial) == (&mark.lineage, mark.serial))
        {
            return Ok(Some(known.clone()));
        }
        let plain = gzip(&self.backend.cipher.open(packed).await?);
        self.hide_values(&plain);
        Ok(Some(StateHeader::of(&plain).map_err(RunResult::WrongState)?.mark))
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
