//! A pass may run out of time for kcp, as the first after a restart does. A condition that was
//! True then stays True, until kcp has been checked.

use std::borrow::Cow;

use platform_mesh_api::{ConditionType, PlatformMesh, Reason};

use crate::model::content::PlatformSettings;
use crate::runtime::chain::{Done, Outcome};

/// What the kcp subroutines and Wait go by.
pub(crate) struct SettingsInForce<'a> {
    pub values: Cow<'a, PlatformSettings>,
    /// Whether the status is about the revision that has them. An approval by annotation changes
    /// the revision, and not the generation.
    pub are_reported: bool,
}

impl SettingsInForce<'_> {
    /// The condition before this pass, if it was True for this generation and these settings.
    pub(super) fn previous_success(
        &self,
        mesh: &PlatformMesh,
        type_: ConditionType,
    ) -> Option<Done> {
        let before = mesh.status.as_ref()?.condition(type_)?;
        let is_current =
            self.are_reported && before.observed_generation == mesh.metadata.generation;
        (before.status == "True" && is_current).then(|| Done(before.message.clone()))
    }

    /// `outcome`, unless it says no more than that the pass `was_cut_short`.
    pub(super) fn keep_success(
        &self,
        mesh: &PlatformMesh,
        type_: ConditionType,
        was_cut_short: bool,
        outcome: Outcome,
    ) -> Outcome {
        let is_news = outcome.as_ref().is_err_and(|blocked| blocked.reason != Reason::Stopped);
        match self.previous_success(mesh, type_) {
            Some(done) if was_cut_short && !is_news => Ok(done),
            _ => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::runtime::Blocked;

    fn kept(
        (generation, are_reported): (i64, bool),
        was_cut_short: bool,
        blocked: Blocked,
    ) -> bool {
        let mesh = serde_json::from_value(json!({
            "metadata": {"generation": generation},
            "spec": {},
            "status": {"conditions": [{
                "type": "KcpsetupSubroutine", "status": "True", "reason": "Complete", "message": "",
                "observedGeneration": 1, "lastTransitionTime": "2026-03-01T10:00:00Z",
            }]},
        }));
        SettingsInForce { values: Cow::default(), are_reported }
            .keep_success(&mesh.unwrap(), ConditionType::KcpSetup, was_cut_short, Err(blocked))
            .is_ok()
    }

    #[test]
    fn only_a_wait_in_a_pass_that_was_cut_short_leaves_a_current_condition_true() {
        assert!(kept((1, true), true, Blocked::waiting("")));
        assert!(!kept((1, true), false, Blocked::waiting("")));
        assert!(!kept((2, true), true, Blocked::waiting("")));
        assert!(!kept((1, false), true, Blocked::waiting("")));
        assert!(!kept((1, true), true, Blocked::new(Reason::Error, "")));
    }
}
