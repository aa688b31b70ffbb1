//! Moving the components to a new revision one after another, and back if one fails.

mod advance;
mod begin;
mod failure;
mod order;
mod progress;
mod retry;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use advance::{Advance, Clocks, Observation, advance};
pub(crate) use begin::begin;
pub(crate) use failure::{still_asks_for, undo};
pub(crate) use progress::{PROGRESS_ANNOTATION, RolloutProgress};
pub use retry::RetryRequest;
pub use steps::{RolloutSteps, preview};
