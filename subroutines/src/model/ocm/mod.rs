//! OCM Resources: what each is for, and what it has resolved to.

mod artifact;
mod failures;
pub(crate) mod images;
mod reference;
mod role;
mod summary;

mod view;

pub(crate) use artifact::{Artifact, Coordinates, Need, Pin};
pub(crate) use failures::Failures;
pub(crate) use role::{ImageRole, Role, SourceKind, Target};
pub use summary::{Resolution, ResourceSummary};
pub(crate) use view::{ResourceView, Unresolved};

use crate::object::Rules;

pub(crate) const RESOURCE_RULES: Rules =
    Rules { is_default: |field, _| field == ["spec", "ocmConfig", "policy"], ..Rules::DEFAULT };
