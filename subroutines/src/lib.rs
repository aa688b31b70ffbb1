//! Turns a PlatformMesh and its profile into objects, and keeps a cluster equal to them.
//!
//! What is wanted is a pure function of the input: [`profile`] reads it, [`render`] adds the
//! versions, and [`revision`] decides how much of the result is in force. [`chain`] runs those
//! steps against a [`cluster`], and every write goes through one applier.

mod apply;
pub mod chain;
pub mod cluster;
mod digest;
#[cfg(test)]
mod generators;
pub mod health;
mod kcp;
mod names;
pub mod object;
pub mod ocm;
pub mod path;
pub mod profile;
pub mod redact;
pub mod render;
pub mod revision;
pub mod settings;
pub mod steering;
mod template;
mod text;
pub mod yaml;

pub use apply::WRITE_CONCURRENCY;
