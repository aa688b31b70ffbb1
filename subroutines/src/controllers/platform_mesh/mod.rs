//! The controller of PlatformMeshes. Start with `chain.rs`, which lists all that a pass does.

// What the subroutines work with.
mod component_states;
mod survey;

mod env;

mod revisions;

// The subroutines, in the order of the chain.
mod input;

mod plan;

mod deliver;

mod kcp;

mod wait;

// A pass, and what users see of it.
mod status;
mod switches;

mod chain;

mod decode;

mod reconciler;

// The same planning, for the command line.
mod dry_run;

pub use dry_run::{DryRun, DryRunProposal};
pub(crate) use reconciler::run;
