//! Revisions and the plans that lead from one to the next. No cluster is needed.

mod baseline;
mod content;
mod decide;
mod format;
mod history;
mod intake;
#[cfg(test)]
mod intake_tests;
mod plan;
#[cfg(test)]
mod tests;

pub(crate) use baseline::baseline;
pub use content::{Cause, Component, Content, Counts, PlatformSettings, Revision};
pub(crate) use content::{Retired, Start, Wave};
pub use decide::{Decision, Hold, Next, Waiting, decide};
pub use format::Unreadable;
pub use history::History;
pub(crate) use intake::Intake;
pub use plan::{Change, Plan};
