//! Revisions and the plans that lead from one to the next.

mod baseline;
mod changes;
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
mod kept;
mod migration;
#[cfg(test)]
mod migration_tests;
mod plan;
mod plan_parts;
mod progress_secret;
pub(crate) mod prune;
mod reclaim;
mod releases;
mod rollback;
mod size;
#[cfg(test)]
pub(crate) mod tests;
mod version_edits;
mod versions;

pub(crate) use baseline::baseline;
pub use changes::Change;
pub(crate) use changes::{has_same_objects, have_same_effect};
pub(crate) use debounce::VersionDebouncer;
pub use decide::{ApprovalCause, Decision, MAX_ROUTINE_IMPACTS, Next};
pub(crate) use decide::{LeftOut, decide, decide_on_deletion};
pub(crate) use format::pack;
pub use format::{TooLarge, Unreadable};
pub use history::History;
pub use impact::Impact;
pub(crate) use impact::impacts;
pub(crate) use kept::deletable;
pub use plan::Plan;
pub use plan::SafeguardChange;
pub(crate) use progress_secret::StoredProgress;
pub(crate) use reclaim::fields_to_reclaim;
pub use releases::{ReleaseChange, Succession, WorkloadCluster, WrittenRelease};
pub(crate) use rollback::roll_back;
pub use versions::VersionChange;
