//! Moving the components to a new revision one after another, and back if one of them fails.
//!
//! `begin.rs` makes the members' records for a new revision, and `advance.rs` moves the members on.
//! `undo.rs` makes the revision that takes a failed rollout back, and `keep_out.rs` keeps its content out.

mod retry;

mod graph;
mod records;

mod advance;
mod begin;
mod keep_out;
mod setbacks;
mod steps;
#[cfg(test)]
mod tests;
mod trial;
mod turns;
mod undo;

pub(crate) use advance::Rollouts;
pub(crate) use begin::{begin, resume_after_loss};
pub(crate) use graph::Observation;
pub(crate) use keep_out::keep_out;
pub use retry::RetryRequest;
pub(crate) use setbacks::{first_to_get_failed_content, held_moves};
pub use steps::{RolloutSteps, preview};
pub(crate) use undo::undo;
