//! The controller of users' own OCM Resources. The controller creates sources for the Resources' charts, and
//! puts the versions into the releases that the Resources name.
//!
//! A Resource that names a PlatformMesh's release is an input of that PlatformMesh's chain instead,
//! so that no release has two writers.

mod targets;
mod versions;

mod restored;

mod reconciler;

pub(crate) use reconciler::run;
