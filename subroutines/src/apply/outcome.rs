use platform_mesh_api::Reason;

use crate::cluster::{Failure, Fault};
use crate::text::some_of;

/// What applying an object did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Applied {
    Created,
    Changed,
    Unchanged,
    /// Someone paused it, and it is as wanted. With the message for that.
    Paused(String),
}

/// Why something is not done. The reason is that of the condition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Halt {
    pub reason: Reason,
    pub message: String,
}

impl Halt {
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

    /// `Ok` for none; otherwise one halt that gives the gravest first.
    pub fn any_of(halts: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let mut halts: Vec<Self> = halts.into_iter().collect();
        halts.sort_by_key(|halt| std::cmp::Reverse(halt.reason));
        halts.dedup();
        match halts.first() {
            Some(gravest) => {
                Err(Self::new(gravest.reason, some_of(halts.iter().map(|h| &h.message), "; ")))
            }
            None => Ok(()),
        }
    }
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        match failure.fault {
            Fault::NotInstalled | Fault::NotSynced => Self::waiting(failure.message),
            Fault::Status(_) | Fault::NoAnswer => Self::new(Reason::Error, failure.message),
        }
    }
}
