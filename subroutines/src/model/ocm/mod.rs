//! OCM Resources: what each is for, and what it has resolved to.

mod artifact;
mod component;
mod failures;
mod image_fixes;
pub(crate) mod images;
mod pin;
mod reference;
mod role;
mod summary;

mod view;

pub(crate) use artifact::{Artifact, Coordinates, Need, ResolvedArtifact, SourceKind};
pub(crate) use component::OcmComponent;
pub use component::{platform_version, refuses_downgrade};
pub(crate) use failures::Failures;
pub(crate) use image_fixes::ImageFixes;
pub(crate) use pin::{Pinned, pin_name};
pub(crate) use role::{ImageRole, ResourceTarget, Role};
pub use summary::{Resolution, ResourceSummary};
pub(crate) use view::{ResourceView, Unresolved};

use crate::object::Rules;

/// The remedies for an overlay that sets a version, or Helm values.
pub(crate) const USE_A_PIN: &str = "OCM gives the version, and spec.pins can replace it";
pub(crate) const USE_VALUES: &str = "use the component's `values`";

pub(crate) const RESOURCE_RULES: Rules = Rules {
    is_stamped: true,
    // OCM stores it again to add its finalizer.
    drops_when_off: |_| true,
    is_default: |field, _| field == ["spec", "ocmConfig", "policy"],
    reserved: &[(&["suspend"], USE_A_PIN)],
    spec_keys: "additionalStatusFields componentRef ocmConfig resource suspend verificationPolicy",
    ..Rules::DEFAULT
};
