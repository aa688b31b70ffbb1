//! What is wrong with an input, and where.

use std::fmt;

use crate::base::{Path, some_of};

/// One of the documents that make up an input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Origin {
    OcmConfiguration,
    Profile,
    PlatformMesh,
}

/// An error or a warning. A problem names a key, and never quotes a value.
#[derive(Clone, PartialEq, Debug)]
pub struct Problem {
    pub origin: Origin,
    /// The key within that document; empty for a syntax error.
    pub path: Path,
    /// The line within `profile.yaml` or `ocm-configuration.yaml`.
    pub line: Option<usize>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = match self.origin {
            Origin::OcmConfiguration => Some(OCM_CONFIGURATION_KEY),
            Origin::Profile => Some(PROFILE_KEY),
            Origin::PlatformMesh => None,
        };
        match (file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file} line {line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, _) => {}
        }
        if !self.path.0.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

/// The errors of an input; at least one.
#[derive(Clone, PartialEq, Debug, thiserror::Error)]
#[error("{}", some_of(.0, "; "))]
pub struct Invalid(pub Vec<Problem>);

impl From<Problem> for Invalid {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

/// The key of the profile in its ConfigMap.
pub const PROFILE_KEY: &str = "profile.yaml";

pub const OCM_CONFIGURATION_KEY: &str = "ocm-configuration.yaml";
