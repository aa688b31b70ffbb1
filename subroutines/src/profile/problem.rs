//! What is wrong with an input, and where.

use std::cell::RefCell;
use std::fmt;

use crate::path::Path;
use crate::text::some_of;

/// One of the documents that make up an input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Origin {
    /// `ocm-configuration.yaml` of the optional ConfigMap.
    OcmConfiguration,
    /// `profile.yaml`.
    Profile,
    /// The PlatformMesh.
    PlatformMesh,
}

/// An error or a warning. It names a key, and never quotes a value.
#[derive(Clone, PartialEq, Debug)]
pub struct Problem {
    /// The document.
    pub origin: Origin,
    /// The key within that document; empty for a syntax error.
    pub path: Path,
    /// The line within `profile.yaml` or `ocm-configuration.yaml`.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = match self.origin {
            Origin::OcmConfiguration => Some(super::OCM_CONFIGURATION_KEY),
            Origin::Profile => Some(super::PROFILE_KEY),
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

/// Collects findings, so that one reading reports them all. Paths are those of the merged profile.
#[derive(Default)]
pub(super) struct Findings {
    pub errors: RefCell<Vec<(Path, String)>>,
    pub warnings: RefCell<Vec<(Path, String)>>,
}

impl Findings {
    /// Finding each one's line takes a reading of the text.
    const LIMIT: usize = 20;

    pub fn error(&self, path: Path, message: impl fmt::Display) {
        Self::add(&self.errors, path, message);
    }

    pub fn warning(&self, path: Path, message: impl fmt::Display) {
        Self::add(&self.warnings, path, message);
    }

    fn add(list: &RefCell<Vec<(Path, String)>>, path: Path, message: impl fmt::Display) {
        let mut list = list.borrow_mut();
        // A second finding at one key, or inside it, follows from the first.
        if list.len() < Self::LIMIT
            && !list.iter().any(|(known, _)| !known.0.is_empty() && path.0.starts_with(&known.0))
        {
            list.push((path, message.to_string()));
        }
    }
}
