//! Whether what a release has installed is running.
//!
//! `status` and `pod` say what is kept of the objects. `finding` says what is wrong with one object, and `watch`
//! what that means for the component over time. Each module imports only those that are declared before it here.

mod checks;
mod pod;
mod status;

mod finding;

#[cfg(test)]
mod tests;
mod watch;

pub(crate) use checks::{HealthCheck, WORKLOAD_KINDS, check_for};
pub(crate) use finding::{Crash, Sighting, obstacle_of};
pub(crate) use pod::{PodStatus, WarningEvent, group_of};
pub(crate) use status::ObjectStatus;
pub(crate) use watch::{Examination, Vitals, WorkloadWatch};
