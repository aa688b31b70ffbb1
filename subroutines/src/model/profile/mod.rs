//! From a PlatformMesh and its profile to a checked [`Blueprint`].

mod blueprint;
mod component;
mod dependencies;
mod edit;
mod infra;
mod input;
mod layers;
mod lint;
mod lookup;
mod modules;
#[cfg(test)]
mod modules_tests;
mod overlay;
#[cfg(test)]
mod overlay_tests;
mod pins;
mod release_index;

mod problem;
mod schema;
mod section;
mod services;
mod settings;
mod size;
mod slips;
mod templating;
#[cfg(test)]
mod templating_tests;
mod tenant;
#[cfg(test)]
mod tenant_tests;
#[cfg(test)]
pub(crate) mod tests;
mod values;

pub use blueprint::Blueprint;
pub(crate) use component::ComponentSpec;
pub use input::{Input, OCM_CONFIGURATION, Suppliers, profile_digest};
pub(crate) use lookup::Lookup;
pub(crate) use release_index::{ReleaseIndex, ResourceBinding};

pub use problem::{Invalid, OCM_CONFIGURATION_KEY, Origin, PROFILE_KEY, Problem};
pub use schema::json_schema;
pub(crate) use tenant::spec_objections;
pub(crate) use values::misfit_images;
