//! Text, paths, hashes, YAML and templates. Nothing here knows Kubernetes objects.

pub(crate) mod digest;
pub mod duration;
#[cfg(test)]
pub(crate) mod generators;
pub(crate) mod json;
pub mod names;
pub mod path;
pub(crate) mod size;
pub(crate) mod template;
pub(crate) mod text;
pub mod yaml;
