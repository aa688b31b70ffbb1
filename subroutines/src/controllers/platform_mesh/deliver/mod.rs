//! From the revision in force to the cluster: the rollout, the calls to `delivery`, and pruning.

mod platform;

pub(super) mod recall;
pub(super) mod retry;
pub(super) mod rollout;

mod steps;

pub(super) mod data;
pub(super) mod prune;
pub(super) mod teardown;

pub(super) use platform::Platform;
pub(super) use steps::{
    git_repository, health, helm_release, helm_repository, oci_chart, unresolved,
};
