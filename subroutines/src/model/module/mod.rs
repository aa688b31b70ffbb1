//! OpenTofu modules: what a Module asks for, what a run is told and reports, and what is on record.
//!
//! The controller and the runner share these types. This module does no I/O.

mod desired;
mod diagnostics;
mod job;
mod lock;
mod names;
mod plan;
mod pod;
mod progress;
mod record;
mod run;
mod schedule;
mod secret;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use desired::{DEFAULT_WORKSPACE, DesiredModule, RunInput, SourceArtifact, artifact_of};
pub(crate) use diagnostics::summary_of;
pub(crate) use job::{job, runner_pods};
pub(crate) use lock::{LOCK_INFO, LockInfo};
pub use names::ModuleObjects;
pub(crate) use plan::TofuPlan;
pub(crate) use pod::check_runner;
pub(crate) use progress::{JobEnd, JobProgress};
pub use record::{FinishedRun, ModuleRecord, StartedRun};
pub use run::RunResult;
pub(crate) use run::{ApprovalReason, REPORT_KEY, REQUEST_KEY, RunReport, RunRequest};
pub(crate) use schedule::NextRun;
pub(crate) use secret::{MAX_SECRET, PackedText, data_of, gunzip, gzip, json_in, secret_with};
pub use snapshot::Snapshot;
pub(crate) use snapshot::UnsavedState;
pub use state::StateMismatch;
pub(crate) use state::{PulledState, STATE_KEY, StateHeader, check_state, is_ahead};
