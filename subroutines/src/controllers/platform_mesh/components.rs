//! What the subroutines of one pass find out about each component.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use platform_mesh_api::{ComponentState, Reason};

use crate::object::Key;
use crate::runtime::Blocked;

/// The state and message of each component that is not simply Ready.
pub(super) type StatesByComponent = BTreeMap<Key, (ComponentState, String)>;

/// It cannot be read until the pass is over.
#[derive(Default)]
pub(crate) struct ComponentStates(Mutex<StatesByComponent>);

impl ComponentStates {
    /// The status shows a component's gravest state, and of two equal ones the first.
    pub fn report(&self, component: &Key, state: ComponentState, message: &str) {
        let mut states = self.0.lock();
        if states.get(component).is_none_or(|(known, _)| gravity(*known) < gravity(state)) {
            states.insert(component.clone(), (state, message.to_owned()));
        }
    }

    pub fn report_blocked(&self, component: &Key, blocked: &Blocked) {
        let state = match blocked.reason {
            Reason::Suspended => ComponentState::Paused,
            Reason::AwaitingApproval => ComponentState::AwaitingApproval,
            Reason::Contested => ComponentState::Contested,
            Reason::Error | Reason::InvalidInput => ComponentState::Failed,
            _ => ComponentState::Progressing,
        };
        self.report(component, state, &blocked.message);
    }

    pub fn finish(self) -> StatesByComponent {
        self.0.into_inner()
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
        ComponentState::Contested | ComponentState::Failed => 6,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gravest_state_is_kept_and_of_two_equal_ones_the_first() {
        let (states, key) = (ComponentStates::default(), Key::new("home", "a"));
        states.report_blocked(&key, &Blocked::waiting("waits"));
        states.report_blocked(&key, &Blocked::new(Reason::Contested, "first"));
        states.report_blocked(&key, &Blocked::invalid("second"));
        states.report(&key, ComponentState::Resolving, "later");
        assert_eq!(states.finish()[&key], (ComponentState::Contested, "first".into()));
    }
}
