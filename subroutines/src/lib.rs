//! Turns a PlatformMesh and its profile into objects, and keeps a cluster equal to them.

pub mod cluster;
pub mod settings;
