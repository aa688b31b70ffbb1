//! A Module's status, and the events and gauges that follow from it.

use jiff::Timestamp;
use platform_mesh_api::ModuleStatus;

use super::chain::ModuleReport;
use crate::model::flux::REQUESTED_AT;
use crate::object::{Key, Live};
use crate::runtime::{Category, Conclusion, Event, GaugeFamily, Sample, ready, ready_labels};

const MODULE: GaugeFamily =
    ("module", "1 for each Module, with the status and reason of its Ready.");
const WRONG_STATE: GaugeFamily =
    ("module_wrong_state", "1 while a Module's state is not the one on record.");

/// Without a `report`, the pass has ended before the chain.
pub(super) fn after(
    live: &Live,
    before: &ModuleStatus,
    conclusion: &Conclusion,
    report: Option<ModuleReport>,
    now: Timestamp,
) -> ModuleStatus {
    let mut status = before.clone();
    status.observed_generation = Some(live.generation);
    status.conditions = conclusion.conditions(&before.conditions, Some(live.generation), now);
    let Some(ModuleReport { record, plan, state_to_adopt, .. }) = report else {
        return ModuleStatus { plan: None, ..status };
    };
    let last = record.last().map(|last| &last.run);
    status.last_attempted_revision =
        record.active.as_ref().or(last).map(|run| run.revision.clone());
    if record.active.is_none() {
        status.last_handled_reconcile_at = live.annotation(REQUESTED_AT).map(String::from);
    }
    status.last_applied_revision = record.applied_revision;
    status.outputs = record.outputs.into_iter().flatten().map(|(name, _)| name).collect();
    (status.plan, status.state, status.state_to_adopt) = (plan, record.state, state_to_adopt);
    status
}

pub(super) fn event(before: &ModuleStatus, after: &ModuleStatus) -> Option<Event> {
    let now = ready(&after.conditions)?;
    let is_new = ready(&before.conditions).is_none_or(|earlier| earlier.message != now.message);
    Event::of_condition(&now.reason, &now.message).filter(|_| is_new)
}

pub(super) fn samples(module: &Key, status: &ModuleStatus, conclusion: &Conclusion) -> Vec<Sample> {
    let module = module.to_string();
    let name = [("module", &*module)];
    let is_state_wrong = conclusion.has(Category::WrongState) || status.state_to_adopt.is_some();
    vec![
        Sample::new(MODULE, &[&name, &ready_labels(&status.conditions)], 1.0),
        Sample::new(WRONG_STATE, &[&name], is_state_wrong.into()),
    ]
}
