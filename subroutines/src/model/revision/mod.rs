//! Revisions and the plans that lead from one to the next.

mod assessment;
mod baseline;
mod debounce;
#[cfg(test)]
mod debounce_tests;
mod decide;
mod format;
mod helm_storage;
mod history;
mod impact;
#[cfg(test)]
mod impact_tests;
mod plan;
pub(crate) mod prune;
mod reclaim;
mod rollback;
mod size;
#[cfg(test)]
pub(crate) mod tests;
mod version_edits;
mod versions;

pub use assessment::Assessment;
pub(crate) use baseline::baseline;
pub(crate) use debounce::VersionDebouncer;
pub use decide::{Decision, Hold, MAX_ROUTINE_IMPACTS, Next, Waiting};
pub(crate) use decide::{LeftOut, approval_of, decide_on};
pub(crate) use format::pack;
pub use format::{TooLarge, Unreadable};
pub use history::History;
pub use impact::Impact;
pub(crate) use impact::impacts;
pub(crate) use plan::change_of;
pub use plan::{Change, Plan};
pub(crate) use reclaim::fields_to_reclaim;
pub use rollback::roll_back;
pub use versions::VersionChange;
