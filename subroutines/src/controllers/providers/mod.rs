//! The controllers of Providers and of ManagedProviders. Start with the `chain.rs` of each.

// What both controllers share.
mod env;
mod finalizers;
mod secret;
mod status;

mod pass;

mod managed;
mod provider;

pub(crate) use managed::run as run_managed;
pub(crate) use provider::run;
