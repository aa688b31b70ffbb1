//! Kubernetes objects: those that are wanted, those that are live, and how they differ.

mod compare;
#[cfg(test)]
mod compare_tests;
mod duration;
mod key;
mod kind;
mod live;
mod manager;
mod ownership;
mod readiness;
mod wanted;

pub(crate) use compare::{Comparison, Difference, REQUESTED_AT, Strictness};
pub(crate) use duration::FLUX_DURATION;
pub use key::{Key, ObjectRef};
pub use kind::Kind;
pub use live::Live;
pub(crate) use manager::{GO_BINARY, RESOURCE_MANAGER, manager_of};
pub(crate) use ownership::Ownership;
pub use readiness::{Observed, ObservedCondition, Readiness};
pub use wanted::Object;
