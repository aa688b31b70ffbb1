//! Text, paths, hashes, YAML and templates. Nothing here knows Kubernetes objects.

mod digest;
pub mod duration;
pub(crate) mod effort;
#[cfg(test)]
pub(crate) mod generators;
mod json;
mod names;
mod path;
mod size;
pub(crate) mod template;
mod text;
pub mod yaml;

pub use digest::*;
pub use json::*;
pub use names::*;
pub use path::*;
pub(crate) use size::*;
pub use text::*;
