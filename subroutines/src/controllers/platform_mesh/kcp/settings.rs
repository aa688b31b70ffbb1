//! The settings that the kcp subroutines and Wait go by.

use std::borrow::Cow;

use platform_mesh_api::{ConditionType, PlatformMesh};

use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::plan::Planned;
use crate::controllers::platform_mesh::revisions::{reported_number, shown_number};
use crate::model::content::PlatformSettings;
use crate::runtime::{Blocked, Done, Outcome};

pub(crate) struct SettingsInForce<'a> {
    pub values: Cow<'a, PlatformSettings>,
    /// Whether the status describes the revision with these settings. An approval by annotation changes the
    /// revision, and not the generation.
    pub are_reported: bool,
}

impl<'a> SettingsInForce<'a> {
    /// The settings of the revision in force, or of the live spec while Plan is switched off.
    pub fn of(env: &Env<'_>, planned: &'a Planned) -> Result<Self, Blocked> {
        if !env.switches().deployment {
            return Ok(Self {
                values: Cow::Owned(PlatformSettings::of(&env.mesh.spec)),
                are_reported: true,
            });
        }
        let revision = &planned.in_force.as_ref()?.revision;
        if revision.lost_settings.is_some() {
            return Err(Blocked::needs(
                "the settings in force, which were lost; approve the plan that waits",
            ));
        }
        let are_reported = reported_number(env.mesh) == Some(shown_number(revision, env.mesh));
        Ok(Self { values: Cow::Borrowed(&revision.content.settings), are_reported })
    }

    /// The condition before this pass, if it was True for this generation and these settings.
    pub fn previous_success(&self, mesh: &PlatformMesh, type_: ConditionType) -> Option<Done> {
        let before = mesh.status.as_ref()?.condition(type_)?;
        let is_current =
            self.are_reported && before.observed_generation == mesh.metadata.generation;
        (before.status == "True" && is_current).then(|| Done(before.message.clone()))
    }

    /// A pass may run out of time for kcp, as the first pass after a restart does. A condition that was True
    /// then stays True, unless `outcome` says more than that the pass `was_cut_short`.
    pub(super) fn keep_success(
        &self,
        mesh: &PlatformMesh,
        type_: ConditionType,
        was_cut_short: bool,
        outcome: Outcome,
    ) -> Outcome {
        let is_news = outcome.as_ref().is_err_and(|blocked| !blocked.category.is_waiting());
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
        assert!(!kept((1, true), true, Blocked::error("")));
    }
}
