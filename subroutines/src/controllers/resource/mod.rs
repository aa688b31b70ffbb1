//! The controller of users' own OCM Resources. It makes sources for their charts, and puts their
//! versions into the releases that they name.
//!
//! A Resource that names a PlatformMesh's release is an input of that PlatformMesh's chain instead,
//! so that no release has two writers.

mod targets;
mod versions;

mod restored;

mod reconciler;

pub(crate) use reconciler::run;
