//! The events that the controllers record.

/// An event that is yet to be recorded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Event {
    pub reason: EventReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EventReason {
    Applied,
    AwaitingApproval,
    ComponentFailed,
    ComponentRecovered,
    Contested,
    Error,
    InvalidInput,
    LockReleased,
    ModuleApplied,
    NotPruned,
    ObjectKept,
    OutdatedCrd,
    ProfileWarning,
    Refused,
    RollbackStarted,
    RolledBack,
    RolloutCompleted,
    RolloutHalted,
    RolloutResumed,
    RolloutStarted,
    StateAdopted,
    StateRebuilt,
    StateRestored,
    TakenOver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EventCategory {
    Progress,
    /// Nothing is wrong, and someone has to act.
    Waiting,
    /// Kubernetes shows the event as a warning.
    Failure,
}

impl Event {
    pub fn new(reason: EventReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// The event for a condition that has this `reason`, if that reason calls for an event.
    pub fn of_condition(reason: &str, message: &str) -> Option<Self> {
        use EventReason::{AwaitingApproval, Contested, Error, InvalidInput};
        let mut announced = [AwaitingApproval, Contested, Error, InvalidInput].into_iter();
        announced.find(|event| event.name() == reason).map(|reason| Self::new(reason, message))
    }
}

impl EventReason {
    pub fn category(self) -> EventCategory {
        use EventReason::*;
        match self {
            AwaitingApproval | ObjectKept => EventCategory::Waiting,
            Applied | ComponentRecovered | ModuleApplied | RolledBack | RolloutCompleted
            | RolloutResumed | RolloutStarted | StateAdopted | StateRestored | TakenOver => {
                EventCategory::Progress
            }
            ComponentFailed | Contested | Error | InvalidInput | LockReleased | NotPruned
            | OutdatedCrd | ProfileWarning | Refused | RollbackStarted | RolloutHalted
            | StateRebuilt => EventCategory::Failure,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::ModuleApplied => "Applied".into(),
            Self::OutdatedCrd => "OutdatedCRD".into(),
            other => format!("{other:?}"),
        }
    }
}
