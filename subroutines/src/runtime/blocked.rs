//! Why something is not done.

use std::fmt::Display;

use platform_mesh_api::Reason;

use crate::base::text::some_of;
use crate::object::Undecodable;
use crate::runtime::cluster::{Failure, Fault};

/// Becomes the reason and the message of a False condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blocked {
    pub reason: Reason,
    pub message: String,
}

impl Blocked {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    /// A named wait, which a watch will end.
    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(Reason::Stopped, message)
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Reason::InvalidInput, message)
    }

    /// The same, with `subject` before its message.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// `Ok` if there are none. Otherwise it has the gravest reason, and that message comes first.
    pub fn any_of(blockers: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let mut blockers: Vec<Self> = blockers.into_iter().collect();
        blockers.sort_by_key(|blocked| std::cmp::Reverse(blocked.reason));
        blockers.dedup();
        match blockers.first() {
            Some(gravest) => {
                Err(Self::new(gravest.reason, some_of(blockers.iter().map(|h| &h.message), "; ")))
            }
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
            Fault::Status(_) | Fault::NoAnswer => Self::new(Reason::Error, failure.message),
        }
    }
}

impl From<Undecodable> for Blocked {
    fn from(error: Undecodable) -> Self {
        Self::new(Reason::Error, error.to_string())
    }
}
