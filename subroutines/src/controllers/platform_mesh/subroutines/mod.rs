//! One file for each subroutine, and nothing else. `chain.rs` gives their order.

pub(super) mod deployment;
pub(super) mod feature_toggle;
pub(super) mod finalizer;
pub(super) mod git_repository;
pub(super) mod helm_release;
pub(super) mod helm_repository;
pub(super) mod kcp_setup;
pub(super) mod last_ready;
pub(super) mod oci_chart;
pub(super) mod ocm_resource;
pub(super) mod plan;
pub(super) mod profile;
pub(super) mod provider_secret;
pub(super) mod prune;
pub(super) mod release_health;
pub(super) mod release_index;
pub(super) mod retry;
pub(super) mod revision_annotation;
pub(super) mod revision_history;
pub(super) mod rollout;
pub(super) mod token_renewal;
pub(super) mod wait;
