//! Argo CD's AppProject, and the status of its Applications.

pub(crate) mod project;
pub(crate) mod shared;
pub(crate) mod status;
pub(crate) mod sync_hold;
