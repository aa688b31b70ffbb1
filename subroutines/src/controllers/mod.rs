//! The controllers. Each controller has a folder, and builds on the runtime.

mod policy;
mod release_indexes;

mod context;

pub(crate) mod module;
pub(crate) mod platform_mesh;
pub(crate) mod providers;
pub(crate) mod resource;

mod all;

pub use all::run;
pub use context::{ClusterClients, Context};
pub use platform_mesh::{DryRun, DryRunProposal};
