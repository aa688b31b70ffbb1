//! A pass may run out of time for kcp, as the first after a restart does. A condition that was
//! True then stays True, until kcp has been checked.

use platform_mesh_api::{ConditionType, PlatformMesh, Reason};

use crate::runtime::chain::{Done, Outcome};

/// The condition before this pass, if it was True for this generation.
pub(super) fn previous_success(mesh: &PlatformMesh, type_: ConditionType) -> Option<Done> {
    let before = mesh.status.as_ref()?.condition(type_)?;
    let holds = before.status == "True" && before.observed_generation == mesh.metadata.generation;
    holds.then(|| Done(before.message.clone()))
}

/// `outcome`, unless it says no more than that the pass `was_cut_short`.
pub(super) fn keep_success(
    mesh: &PlatformMesh,
    type_: ConditionType,
    was_cut_short: bool,
    outcome: Outcome,
) -> Outcome {
    let is_news = outcome.as_ref().is_err_and(|blocked| blocked.reason != Reason::Stopped);
    match previous_success(mesh, type_) {
        Some(done) if was_cut_short && !is_news => Ok(done),
        _ => outcome,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::Blocked;

    fn kept(generation: i64, was_cut_short: bool, blocked: Blocked) -> bool {
        let mesh = serde_json::from_value(json!({
            "metadata": {"generation": generation},
            "spec": {},
            "status": {"conditions": [{
                "type": "KcpsetupSubroutine", "status": "True", "reason": "Complete", "message": "",
                "observedGeneration": 1, "lastTransitionTime": "2026-03-01T10:00:00Z",
            }]},
        }));
        keep_success(&mesh.unwrap(), ConditionType::KcpSetup, was_cut_short, Err(blocked)).is_ok()
    }

    #[test]
    fn only_a_wait_in_a_pass_that_was_cut_short_leaves_a_current_condition_true() {
        assert!(kept(1, true, Blocked::waiting("")));
        assert!(!kept(1, false, Blocked::waiting("")));
        assert!(!kept(2, true, Blocked::waiting("")));
        assert!(!kept(1, true, Blocked::new(Reason::Error, "")));
    }
}
