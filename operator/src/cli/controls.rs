//! The fields of a PlatformMesh that say what the operator may do. These fields are in no revision and so in
//! no plan's id, but a reviewer must see a change of them.

use platform_mesh_api::{ApprovalMode, DeletionPolicy, PlatformMeshSpec};
use serde_json::{Value, json};

/// The control fields in `before` and in `after`, if they differ. `approvePlan` is left out, since it
/// approves the plan that is shown anyway, or nothing.
pub(super) fn changed(
    before: &PlatformMeshSpec,
    after: &PlatformMeshSpec,
) -> Option<(Value, Value)> {
    Some((with_defaults(before), with_defaults(after))).filter(|(before, after)| before != after)
}

fn with_defaults(spec: &PlatformMeshSpec) -> Value {
    let approval = spec.approval.clone().unwrap_or_default();
    let mut fields = json!({
        "approval": {"mode": approval.mode.unwrap_or(ApprovalMode::Automatic), "autoPrune": approval.auto_prune},
        "deletionPolicy": spec.deletion_policy.unwrap_or(DeletionPolicy::Orphan),
        "suspend": spec.suspend,
    });
    if let Some(number) = spec.rollback_to {
        fields["rollbackTo"] = number.into();
    }
    if let Some(rollout) = &spec.rollout {
        fields["rollout"] = json!(rollout);
    }
    if let Some(limit) = spec.revision_history_limit {
        fields["revisionHistoryLimit"] = limit.into();
    }
    json!({"spec": fields})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_field_counts_but_neither_a_default_nor_an_approval_does() {
        let differs =
            |spec| changed(&Default::default(), &serde_json::from_value(spec).unwrap()).is_some();
        assert!(
            differs(json!({"approval": {"mode": "Manual"}}))
                && differs(json!({"approval": {"autoPrune": true}}))
        );
        assert!(differs(json!({"deletionPolicy": "Delete"})) && differs(json!({"suspend": true})));
        assert!(differs(json!({"rollbackTo": 1})));
        assert!(!differs(
            json!({"approval": {"mode": "Automatic", "approvePlan": "plan-1"}, "deletionPolicy": "Orphan"})
        ));
    }
}
