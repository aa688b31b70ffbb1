//! What people are shown about a platform, as plain data and pure functions.
//!
//! Nothing here reads a cluster or knows a terminal, so that any front end can use it.

mod diff;
pub(crate) mod history;
mod mask;
mod module_plan;
mod status;
mod versions;

mod cause;

pub(crate) use diff::{ChangeKind, Diff};
pub(crate) use mask::Hiding;
pub(crate) use status::{
    ComponentRow, ConditionRow, Observations, Part, PartState, ProviderRow, StatusReport,
};
pub(crate) use versions::{Versions, short};
