//! The controller of Providers, which live in kcp's workspaces. The controller writes nothing outside kcp.

mod account;
mod chain;
mod endpoints;
mod kubeconfig;
mod reconciler;
mod workspace;

pub(crate) use endpoints::run;
