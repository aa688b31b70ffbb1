//! What people are shown about a platform, as plain data and pure functions.
//!
//! Nothing here reads a cluster or knows a terminal, so that any front end can use it.

mod diff;
pub(crate) mod history;
pub(crate) mod manifests;
mod mask;
mod module_plan;
mod status;
mod versions;

mod cause;

pub(crate) use diff::{ChangeKind, Diff, DiffEntry};
pub(crate) use mask::Hiding;
pub(crate) use status::{
    ComponentRow, ConditionRow, Observations, Part, PartState, ProviderRow, StatusReport,
};
pub(crate) use versions::short;
