//! From what a pass has found to what users see: the status, the events and the gauges.

mod findings;

mod events;
mod gauges;
mod installed_crd;
mod next;
mod size;
#[cfg(test)]
mod tests;

pub(super) use events::events;
pub(super) use findings::{Carryover, PassEnd, PassFindings};
pub(super) use gauges::samples;
pub(super) use installed_crd::InstalledCrd;
pub(super) use next::{is_only_progress, next_status};
pub(super) use size::fit;
