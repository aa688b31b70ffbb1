//! The controller of PlatformMeshes. Start with `chain.rs`, which lists all that a pass does.

// What a pass works with.
mod components;
mod decode;
mod env;

// What several subroutines share, or one is too long for.
mod ocm_inputs;
mod owners;

mod app_project;
mod delivery;
mod leftovers;
mod observe;
mod plan_message;
mod removal;

mod source_commit;

mod revisions;

mod automatic_rollback;
mod helm_index;
mod helm_names;
mod new_chart;
mod slow_kcp;
mod source;

mod install_order;
mod recovery;

mod subroutines;
mod switches;

mod ending;

mod chain;

// What users see of a pass.
mod events;
mod gauges;
mod installed_crd;
mod status;
mod status_size;
#[cfg(test)]
mod status_tests;

mod reconciler;

pub(crate) use reconciler::run;
