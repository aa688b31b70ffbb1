//! From the PlatformMesh and its profile to a Blueprint, and to the versions that OCM resolves.

mod ocm_inputs;

pub(super) mod profile;

pub(super) mod ocm_resource;
pub(super) mod release_index;
