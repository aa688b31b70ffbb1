//! From a PlatformMesh and its profile to a checked [`Blueprint`]. No cluster is needed.

mod blueprint;
mod component;
mod dependencies;
mod directory;
mod infra;
mod input;
mod layers;
mod lookup;
mod node;
mod problem;
mod section;
mod services;
#[cfg(test)]
pub(crate) mod tests;

pub use blueprint::Blueprint;
pub(crate) use component::{
    ArgoSpec, ComponentSpec, HelmSpec, ProjectSpec, ReleaseSpec, Technology,
};
pub(crate) use directory::{Aim, Directory, Steer};
pub use input::{
    Input, OCM_CONFIGURATION, OCM_CONFIGURATION_KEY, PROFILE_KEY, Suppliers, profile_digest,
};
pub(crate) use layers::merge;
pub use problem::{Invalid, Origin, Problem};
