//! OpenTofu modules: what a Module asks for, what a run is told and reports, and what is on record.
//!
//! The controller and the runner share these types. This module does no I/O.

mod desired;
mod diagnostics;
mod job;
mod lock;
mod names;
mod plan;
mod record;
mod run;
mod schedule;
mod secret;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use desired::{DesiredModule, RunInput, SourceArtifact, artifact_of};
pub(crate) use diagnostics::summary_of;
pub(crate) use job::{JobEnd, JobProgress, job, runner_pods};
pub(crate) use lock::{LOCK_INFO, LockInfo};
pub use names::ModuleObjects;
pub(crate) use plan::TofuPlan;
pub use record::{FinishedRun, ModuleRecord, StartedRun};
pub use run::RunResult;
pub(crate) use run::{ApprovalReason, REPORT_KEY, REQUEST_KEY, RunReport, RunRequest};
pub(crate) use schedule::NextRun;
pub(crate) use secret::{PackedText, data_of, gunzip, gzip, json_in, secret_with};
pub(crate) use state::{STATE_KEY, check_state, is_ahead, mark_of};
pub use state::{Snapshot, StateMismatch};
