//! Workspace paths.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::NAMESPACE;

/// A path such as `root:orgs`. The path is validated, since it becomes part of URLs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Debug, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct WorkspacePath(String);

impl WorkspacePath {
    pub fn root() -> Self {
        Self("root".into())
    }

    /// The workspace of the platform's own exports.
    pub fn system() -> Self {
        Self("root:platform-mesh-system".into())
    }

    pub fn orgs() -> Self {
        Self("root:orgs".into())
    }

    /// The parent of each Provider's workspace.
    pub fn providers() -> Self {
        Self("root:providers".into())
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        if !text.split(':').all(NAMESPACE.allows) {
            return Err(format!("{text:?} is not a workspace path such as root:orgs"));
        }
        Ok(Self(text.into()))
    }

    pub fn child(&self, name: &str) -> Result<Self, String> {
        Self::parse(&format!("{self}:{name}"))
    }

    /// The parent, and this workspace's name there.
    pub fn split(&self) -> Option<(Self, &str)> {
        self.0.rsplit_once(':').map(|(parent, name)| (Self(parent.into()), name))
    }

    /// The topmost ancestor first, and this workspace last.
    pub fn lineage(&self) -> impl Iterator<Item = Self> {
        let ends = self.0.match_indices(':').map(|(end, _)| end).chain([self.0.len()]);
        ends.map(|end| Self(self.0[..end].into()))
    }

    /// The workspace that the `path` of a reference names. The default is this workspace.
    pub fn resolve(&self, path: Option<&str>) -> Result<Self, String> {
        path.filter(|path| !path.is_empty()).map_or_else(|| Ok(self.clone()), Self::parse)
    }

    pub fn url_path(&self) -> String {
        format!("/clusters/{self}")
    }
}

impl TryFrom<String> for WorkspacePath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_could_change_a_url_is_no_path() {
        for text in ["", "*", "root:", "root/../x", "root?watch", "root:a b", "Root"] {
            assert!(WorkspacePath::parse(text).is_err(), "{text}");
        }
        assert_eq!(WorkspacePath::orgs().split(), Some((WorkspacePath::root(), "orgs")));
    }
}
