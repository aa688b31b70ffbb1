//! `RolloutSubroutine`: decides which components move to the revision in force now.
//!
//! A pass looks at every component (`subroutine.rs`). While components wait, a step between two passes looks
//! only at the components that have changed (`step.rs`).

mod driver;
mod observe;
mod report;
mod step;
mod subroutine;

pub(crate) use driver::RolloutMemory;
pub(crate) use report::RolloutReport;
pub(crate) use step::step;
pub(crate) use subroutine::{Running, run};
