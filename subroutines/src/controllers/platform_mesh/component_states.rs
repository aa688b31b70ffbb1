//! What a subroutine has found out about each component, for `status.components`.

use std::collections::BTreeMap;

use platform_mesh_api::ComponentState;

use crate::delivery::{Reports, Undeleted, WriteState};
use crate::model::health::Readiness;
use crate::model::workload::Vitals;
use crate::object::Key;
use crate::runtime::{Blocked, Category};

/// The state and message of each component that is not simply Ready.
#[derive(Clone, Default)]
pub(crate) struct ComponentStates(pub BTreeMap<Key, (ComponentState, String)>);

impl ComponentStates {
    /// The status shows a component's gravest state, and of two equal states the first.
    pub fn report(&mut self, component: &Key, state: ComponentState, message: &str) {
        if self.0.get(component).is_none_or(|(known, _)| gravity(*known) < gravity(state)) {
            self.0.insert(component.clone(), (state, message.to_owned()));
        }
    }

    pub fn report_blocked(&mut self, component: &Key, blocked: &Blocked) {
        let state = match blocked.category {
            Category::Unmet | Category::Waiting => ComponentState::Progressing,
            Category::Suspended => ComponentState::Paused,
            Category::AwaitingApproval => ComponentState::AwaitingApproval,
            Category::Contested | Category::WrongState => ComponentState::Contested,
            Category::Failed
            | Category::RunFailed
            | Category::Error
            | Category::Refused
            | Category::InvalidInput => ComponentState::Failed,
        };
        self.report(component, state, &blocked.message);
    }

    pub fn report_write(&mut self, component: &Key, write: &WriteState) {
        match write {
            WriteState::Current => {}
            WriteState::LeftAlone(note) => self.report(component, ComponentState::Paused, note),
            WriteState::Blocked(blocked) => self.report_blocked(component, blocked),
        }
    }

    pub fn report_delivery(&mut self, reports: &Reports) {
        for (component, report) in reports {
            self.report_write(component, &report.source);
            self.report_write(component, &report.release);
            if let Some(Readiness::Degraded(message)) = report.readiness() {
                self.report(component, ComponentState::Degraded, message);
            } else if let Some(blocked) = report.not_ready() {
                self.report_blocked(component, &blocked);
            } else if report.readiness() == Some(&Readiness::SuspendedByInput) {
                self.report(
                    component,
                    ComponentState::Suspended,
                    "the profile suspends the release",
                );
            } else if let Some(Ok(Vitals { unread, .. })) = &report.vitals
                && !unread.is_empty()
            {
                self.report(component, ComponentState::Ready, &unread.join("; "));
            }
        }
    }

    pub fn report_removals(&mut self, undeleted: &[Undeleted]) {
        for release in undeleted.iter().filter(|left| left.entry.object.kind.is_release()) {
            self.report(&release.entry.component, ComponentState::Removing, &release.message());
            if let Some(cause) = &release.cause {
                self.report_blocked(&release.entry.component, cause);
            }
        }
    }

    pub fn merge(&mut self, later: &Self) {
        for (component, (state, message)) in &later.0 {
            self.report(component, *state, message);
        }
    }
}

fn gravity(state: ComponentState) -> u8 {
    match state {
        ComponentState::Ready => 0,
        ComponentState::Progressing => 1,
        ComponentState::Suspended => 2,
        ComponentState::Resolving | ComponentState::AwaitingApproval => 3,
        ComponentState::Removing => 4,
        ComponentState::Paused => 5,
        ComponentState::Contested | ComponentState::Failed | ComponentState::Degraded => 6,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_state_is_kept_and_of_two_equal_ones_the_first() {
        let (mut states, key) = (ComponentStates::default(), Key::new("home", "a"));
        states.report_blocked(&key, &Blocked::waiting("waits"));
        states.report_blocked(&key, &Blocked::new(Category::Contested, "first"));
        states.report_blocked(&key, &Blocked::invalid("second"));
        states.report(&key, ComponentState::Resolving, "later");
        assert_eq!(states.0[&key], (ComponentState::Contested, "first".into()));
    }
}
