//! From a PlatformMesh and its profile to a checked [`Blueprint`].

mod blueprint;
mod component;
mod dependencies;
mod infra;
mod input;
mod layers;
mod lookup;
mod release_index;

mod problem;
mod section;
mod services;
mod settings;
mod templating;
#[cfg(test)]
pub(crate) mod tests;

pub use blueprint::Blueprint;
pub(crate) use component::ComponentSpec;
pub use input::{
    Input, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, PROFILE_KEY, Suppliers, profile_digest,
};
pub(crate) use release_index::{ReleaseIndex, ResourceBinding};

pub use problem::{Invalid, Origin, Problem};
