//! The controller of ManagedProviders: a Provider in kcp, a copy of its kubeconfig, and Flux releases.

mod admission;
mod approval;
mod chain;
mod deploy;
mod kubeconfig_copy;
mod lookup;
mod provider_resource;
mod prune;
mod reconciler;
mod wait;

pub(crate) use reconciler::run;
