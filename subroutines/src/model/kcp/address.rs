use std::fmt;

use serde::{Deserialize, Serialize};

use super::WorkspacePath;
use crate::object::{Kind, ObjectRef};

/// Identifies an object in kcp, before discovery has said where its kind is served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Address {
    pub workspace: WorkspacePath,
    pub api_version: String,
    pub kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl Address {
    /// What stays the same when a manifest moves to another version of its API.
    pub fn identity(&self) -> (&WorkspacePath, [&str; 4]) {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        (&self.workspace, [group, &self.kind, &self.namespace, &self.name])
    }

    /// The namespace is empty for a kind that has none.
    pub fn new(workspace: &WorkspacePath, kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            workspace: workspace.clone(),
            api_version: kind.api_version().into(),
            kind: kind.name().into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The object within its workspace, now that its kind is known.
    pub fn target(&self, kind: Kind) -> ObjectRef {
        let namespace = match self.namespace.as_str() {
            _ if !kind.is_namespaced() => "",
            "" => "default",
            namespace => namespace,
        };
        ObjectRef::new(kind, namespace, &self.name)
    }

    /// The workspace that this object makes, if it is a Workspace.
    pub fn as_workspace(&self) -> Option<WorkspacePath> {
        self.workspace.child(&self.name).ok().filter(|_| self.kind == Kind::WORKSPACE.name())
    }

    pub fn is_webhook(&self) -> bool {
        self.kind.ends_with("WebhookConfiguration")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} in {}", self.kind, self.name, self.workspace)
    }
}
