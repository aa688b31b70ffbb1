//! Revisions and the plans that lead from one to the next.

mod baseline;
mod debounce;
#[cfg(test)]
mod debounce_tests;
mod decide;
mod format;
mod history;
mod plan;
pub(crate) mod prune;
mod reclaim;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use baseline::baseline;
pub(crate) use debounce::VersionDebouncer;
pub(crate) use decide::decide_on;
pub use decide::{Decision, Hold, Next, Waiting, decide};
pub use format::Unreadable;
pub use history::History;
pub use plan::{Change, Plan};
pub(crate) use reclaim::fields_to_reclaim;
