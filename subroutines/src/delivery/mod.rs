//! Brings components to a cluster through Flux or Argo CD, and reports how far each component is.
//!
//! PlatformMeshes, ManagedProviders and users' own Resources all deliver through this module, which
//! knows none of them. Start with `Delivery::deliver` in `run.rs`. Each module imports only the
//! modules that are declared before it here.

// Where components go, and what is said about them.
mod installed;
mod report;
mod served_kinds;
mod target;

// Reading.
mod access;
mod inspector;
mod rivals;

mod holdings;

mod usage;
mod workloads;

// What a pass keeps while it delivers.
mod courier;

// The guard on data, which the steps ask before a change.
mod scaling;

mod guard;

mod data_removal;

// The steps.
mod app_project;
mod existing_objects;
mod helm_index;
mod helm_names;
mod install_order;
mod new_chart;

mod helm_takeover;

mod releases;
mod sources;

mod removal;
mod retry;
mod run;
mod versions;

pub(crate) use access::TargetAccess;
pub(crate) use courier::{Delivery, Requester};
pub(crate) use data_removal::ReleaseProgress;
pub(crate) use inspector::Inspector;
pub(crate) use releases::ReleaseOrder;
pub(crate) use removal::{Remaining, Undeleted};
pub(crate) use report::{ComponentReport, Reports, WriteState, outcome_of};
pub(crate) use rivals::RecordLists;
pub(crate) use target::Target;
pub(crate) use usage::takes_others_with_it;
pub(crate) use workloads::WorkloadMemory;
