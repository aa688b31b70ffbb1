//! OCM Resources: what each is for, and what it has resolved to.

mod artifact;
mod failures;
mod reference;
mod role;
mod summary;
#[cfg(test)]
mod tests;
mod view;

pub(crate) use artifact::{Artifact, Coordinates, Need, Pin};
pub(crate) use failures::Failures;
pub(crate) use role::{ImageRole, Role, SourceKind, Target};
pub use summary::{Resolution, ResourceSummary};
pub(crate) use view::{ResourceView, Unresolved};
