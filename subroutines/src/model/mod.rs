//! What a platform should look like, as pure functions: no clock, no cluster, no files.
//!
//! [`propose`] leads from the input to a plan, for the controller and the command line alike.
//! Each module imports only those that are declared before it here.

// Reading the input, and telling who wrote an object.
pub(crate) mod keys;
pub(crate) mod managers;

pub(crate) mod node;
pub(crate) mod technology;

// The objects of other controllers.
pub mod health;
pub mod ocm;

pub(crate) mod argo;
pub(crate) mod flux;

pub mod release;

pub(crate) mod kinds;

// What a release has installed.
pub(crate) mod object_owner;

pub(crate) mod inventory;

pub mod guard;
pub(crate) mod workload;

// From the input to the desired state, and from there to a plan.
pub(crate) mod adoption;
pub mod content;
pub(crate) mod written;

pub(crate) mod controls;

pub(crate) mod kcp;
pub(crate) mod tenant;
pub(crate) mod wait;

pub mod module;
pub(crate) mod provider;

pub mod profile;

pub mod render;

pub mod revision;
pub mod rollout;

pub(crate) mod claim;
pub(crate) mod owner;
pub(crate) mod resolved_input;

pub(crate) mod proposal_cache;

pub mod propose;

pub mod between_inputs;

pub use managers::CLI_MANAGER;
