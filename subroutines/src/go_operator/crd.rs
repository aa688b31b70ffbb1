//! Running under the Go operator's CRD, which drops most fields of our status.
//!
//! The message of the Plan condition then carries the revision and the plan's id. The operator
//! reads both back from that message, so the wording is a stored format.

use itertools::Itertools;
use platform_mesh_api::{ConditionType, PlatformMeshStatus, Reason};
use serde_json::Value;

const IN_FORCE: &str = "in force is revision ";

const WARNING: &str = "the installed PlatformMesh CRD is the Go operator's, which lacks \
    spec.approval, spec.suspend, spec.rollbackTo and most of the status: approve plans with the \
    annotation core.platform-mesh.io/approve-plan, and upgrade the chart or apply \
    `platform-mesh-operator crds`";

/// Whether the CRD is the Go operator's. `fields` are the properties of the status in the CRD's schema.
pub(crate) fn is_go_status_schema(fields: &Value) -> bool {
    fields["revision"].is_null()
}

/// What the Go operator's CRD can store of `status`.
pub(crate) fn status_for_go_crd(status: &PlatformMeshStatus) -> PlatformMeshStatus {
    let mut conditions = status.conditions.clone();
    if let Some(plan) = conditions.iter_mut().find(|c| c.type_ == ConditionType::Plan.as_str()) {
        let in_force =
            status.revision.map(|number| format!("{IN_FORCE}{number}")).unwrap_or_default();
        let parts = [plan.message.as_str(), &in_force, WARNING];
        let message = parts.into_iter().filter(|part| !part.is_empty()).join("; ");
        plan.message = message;
    }
    PlatformMeshStatus {
        observed_generation: status.observed_generation,
        conditions,
        kcp_workspaces: status.kcp_workspaces.clone(),
        ..Default::default()
    }
}

/// The advice to upgrade the CRD, if `status` was written for the Go operator's CRD.
pub(crate) fn crd_warning(status: &PlatformMeshStatus) -> Option<&'static str> {
    status.condition(ConditionType::Plan)?.message.contains(WARNING).then_some(WARNING)
}

/// Stands in for `status.revision`.
pub(crate) fn revision_in_message(status: &PlatformMeshStatus) -> Option<i64> {
    let (_, rest) = status.condition(ConditionType::Plan)?.message.rsplit_once(IN_FORCE)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Stands in for `status.plan.id`.
pub fn plan_id_in_message(status: &PlatformMeshStatus) -> Option<&str> {
    let condition = status.condition(ConditionType::Plan)?;
    if condition.reason != Reason::AwaitingApproval.as_str() {
        return None;
    }
    let mut words = condition.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.find(|word| word.starts_with("plan-"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_revision_and_the_plans_id_survive_that_crd() {
        let status: PlatformMeshStatus = serde_json::from_value(json!({
            "revision": 17,
            "conditions": [{
                "type": "PlanSubroutine", "status": "False", "reason": "AwaitingApproval",
                "message": "plan-0123456789ab waits for approval; the approval \"plan-ff\" is stale",
                "lastTransitionTime": "2026-03-01T10:00:00Z",
            }],
        }))
        .unwrap();
        let stored = status_for_go_crd(&status);
        assert_eq!((stored.revision, revision_in_message(&stored)), (None, Some(17)));
        assert_eq!(plan_id_in_message(&stored), Some("plan-0123456789ab"));
        assert!(crd_warning(&stored).is_some() && crd_warning(&status).is_none());
    }
}
