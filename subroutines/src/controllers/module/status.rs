//! A Module's status, and the events and gauges that follow from it.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use metrics::Label;
use platform_mesh_api::{ModuleStatus, Reason};
use serde::Deserialize;

use super::chain::ModuleReport;
use crate::model::flux::REQUESTED_AT;
use crate::object::{Key, Live};
use crate::runtime::apply::Event;
use crate::runtime::conditions::Conditions;
use crate::runtime::{Blocked, GaugeFamily, Sample};

const MODULE: GaugeFamily =
    ("module", "1 for each Module, with the status and reason of its Ready.");
const WRONG_STATE: GaugeFamily =
    ("module_wrong_state", "1 while a Module's state is not the one on record.");

/// One that cannot be read is written anew.
pub(super) fn stored(live: &Live) -> ModuleStatus {
    #[derive(Deserialize)]
    struct WithModuleStatus {
        status: ModuleStatus,
    }
    live.decode::<WithModuleStatus>().map(|it| it.status).unwrap_or_default()
}

pub(super) fn after(
    live: &Live,
    before: &ModuleStatus,
    ending: Result<ModuleReport, Blocked>,
    now: Timestamp,
) -> ModuleStatus {
    let mut status = before.clone();
    status.observed_generation = Some(live.generation);
    let mut conditions = Conditions::new(&before.conditions, Some(live.generation), now);
    let ModuleReport { outcomes, record, plan, state_to_adopt, is_stalled } = match ending {
        Ok(report) => report,
        Err(cause) => {
            conditions.keep_earlier();
            (status.conditions, status.plan) = (conditions.finish(Some(&cause), None), None);
            return status;
        }
    };
    for (subroutine, outcome) in &outcomes {
        conditions.add(subroutine, outcome);
    }
    let cause = outcomes.iter().find_map(|(_, outcome)| outcome.as_ref().err());
    status.conditions = conditions.finish(cause, cause.filter(|_| is_stalled));
    let last = record.last().map(|last| &last.run);
    status.last_attempted_revision = record.active.as_ref().or(last).map(|it| it.revision.clone());
    if record.active.is_none() {
        status.last_handled_reconcile_at = live.annotation(REQUESTED_AT).map(String::from);
    }
    status.last_applied_revision = record.applied_revision;
    status.outputs = record.outputs.into_iter().flatten().map(|(name, _)| name).collect();
    (status.plan, status.state, status.state_to_adopt) = (plan, record.state, state_to_adopt);
    status
}

fn has_reason(status: &ModuleStatus, reason: Reason) -> bool {
    ready(status).is_some_and(|it| it.reason == reason.as_str())
}

pub(super) fn event(before: &ModuleStatus, after: &ModuleStatus) -> Option<Event> {
    let message = &ready(after)?.message;
    if ready(before).is_some_and(|it| it.message == *message) {
        return None;
    }
    let reasons =
        [Reason::AwaitingApproval, Reason::Contested, Reason::Error, Reason::InvalidInput];
    Some(match reasons.into_iter().find(|it| has_reason(after, *it))? {
        reason @ Reason::AwaitingApproval => Event::normal(reason.as_str(), message),
        reason => Event::warning(reason.as_str(), message),
    })
}

pub(super) fn samples(module: &Key, status: &ModuleStatus) -> Vec<Sample> {
    let name = Label::new("module", module.to_string());
    let (holds, reason) = ready(status).map_or(("Unknown", ""), |it| (&it.status, &it.reason));
    let labels =
        [("ready", holds), ("reason", reason)].map(|(key, it)| Label::new(key, it.to_owned()));
    // Nothing but a wrong state is both.
    let is_wrong = has_reason(status, Reason::Contested)
        && status.conditions.iter().any(|it| it.type_ == "Stalled" && it.status == "True");
    let is_wrong = is_wrong || status.state_to_adopt.is_some();
    vec![
        Sample {
            family: MODULE,
            labels: [name.clone()].into_iter().chain(labels).collect(),
            value: 1.0,
        },
        Sample { family: WRONG_STATE, labels: vec![name], value: f64::from(u8::from(is_wrong)) },
    ]
}

fn ready(status: &ModuleStatus) -> Option<&Condition> {
    status.conditions.iter().find(|it| it.type_ == "Ready")
}
