//! `PlanSubroutine`: decides which revision is in force, and records it.

mod automatic_rollback;
mod in_force;
mod lost_rollouts;
mod message;
mod recovery;

mod planner;

pub(super) use in_force::{InForce, PlanReport, Planned};
pub(super) use planner::{PlanMemory, run, tear_down};
