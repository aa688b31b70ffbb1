//! Why something is not done.

use std::fmt::Display;

use platform_mesh_api::Reason;

use crate::base::some_of;
use crate::object::Undecodable;
use crate::runtime::cluster::{Failure, Fault};

/// Becomes the reason and the message of a False condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocked {
    pub category: Category,
    pub message: String,
}

/// What sort of thing stands in the way, from harmless to most in need of attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Category {
    /// An earlier subroutine has not given what the subroutine needs.
    Unmet,
    /// Another controller has yet to finish. A watch ends the wait.
    Waiting,
    Failed,
    /// `spec.suspend` or a paused object keeps the operator from writing.
    Suspended,
    AwaitingApproval,
    /// Someone else owns an object, or keeps changing it.
    Contested,
    /// A Module's state is not the recorded state.
    WrongState,
    /// A Module's run has failed, and is repeated on the Module's own schedule.
    RunFailed,
    /// A request has failed. The pass is repeated after a delay.
    Error,
    /// An earlier subroutine has refused what the subroutine needs, and the message says why.
    Refused,
    InvalidInput,
}

impl Category {
    /// The reason of the condition. Users' scripts and the Go operator know only these reasons.
    pub fn reason(self) -> Reason {
        match self {
            Self::Unmet | Self::Waiting | Self::Failed => Reason::Stopped,
            Self::Suspended => Reason::Suspended,
            Self::AwaitingApproval => Reason::AwaitingApproval,
            Self::Contested | Self::WrongState => Reason::Contested,
            Self::RunFailed | Self::Error => Reason::Error,
            Self::Refused | Self::InvalidInput => Reason::InvalidInput,
        }
    }

    /// Whether nothing is wrong, and only time is needed.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Unmet | Self::Waiting)
    }
}

impl Blocked {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self { category, message: message.into() }
    }

    pub fn needs(what: impl Display) -> Self {
        Self::new(Category::Unmet, format!("needs {what}"))
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(Category::Waiting, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Category::Failed, message)
    }

    pub fn suspended(message: impl Into<String>) -> Self {
        Self::new(Category::Suspended, message)
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Category::Error, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Category::InvalidInput, message)
    }

    /// Puts `subject` before the message.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// `Ok` without blockers. Otherwise the gravest blocker gives the category, and its message comes first.
    pub fn any_of(blockers: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let mut blockers: Vec<Self> = blockers.into_iter().collect();
        blockers.sort_by_key(|blocked| std::cmp::Reverse(blocked.category));
        blockers.dedup();
        match blockers.first() {
            Some(gravest) => Err(Self::new(
                gravest.category,
                some_of(blockers.iter().map(|blocked| &blocked.message), "; "),
            )),
            None => Ok(()),
        }
    }
}

impl From<Failure> for Blocked {
    fn from(failure: Failure) -> Self {
        match failure.fault {
            Fault::NotInstalled | Fault::NotSynced | Fault::UnknownWorkspace => {
                Self::waiting(failure.message)
            }
            Fault::OutOfReach | Fault::Status(_) | Fault::NoAnswer => {
                Self::new(Category::Error, failure.message)
            }
        }
    }
}

/// Lets `?` pass on why an earlier subroutine has given nothing.
impl From<&Blocked> for Blocked {
    fn from(blocked: &Blocked) -> Self {
        blocked.clone()
    }
}

impl From<Undecodable> for Blocked {
    fn from(error: Undecodable) -> Self {
        Self::new(Category::Error, error.to_string())
    }
}
