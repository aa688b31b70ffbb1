//! What Argo CD's Applications need around them: their AppProject, and a reading of their status.

pub(crate) mod project;
pub(crate) mod shared;
pub(crate) mod status;
