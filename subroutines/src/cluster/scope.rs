//! What one watch covers.

use kube::runtime::watcher;
use platform_mesh_api::REVISION_SECRET_TYPE;

use crate::object::{Key, Kind, ObjectRef};

/// Some objects of one kind. Readers with equal scopes share a watch.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Scope {
    pub(super) kind: Kind,
    pub(super) namespace: Option<String>,
    pub(super) filter: Filter,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(super) enum Filter {
    All,
    /// All are watched, since no label marks ours. Of others' objects only a hash of the name is
    /// kept, until one is asked for.
    Ours,
    Name(String),
    Revisions,
    Labels(String),
}

impl Scope {
    /// Every object of the kind. Of sources and releases, a list gives only the operator's.
    pub fn all(kind: Kind) -> Self {
        let filter = if Kind::DELIVERED.contains(&kind) { Filter::Ours } else { Filter::All };
        Self { kind, namespace: None, filter }
    }

    pub(crate) fn revisions(namespace: &str) -> Self {
        Self { kind: Kind::SECRET, namespace: Some(namespace.into()), filter: Filter::Revisions }
    }

    /// `selector` must be made of valid label keys and values.
    pub(crate) fn labelled(kind: Kind, namespace: Option<&str>, selector: String) -> Self {
        Self { kind, namespace: namespace.map(Into::into), filter: Filter::Labels(selector) }
    }

    /// The watch that a single object is read through. A cluster's Secrets and ConfigMaps, and
    /// kcp's Workspaces, are too
    /// many to watch whole.
    pub(super) fn covering(target: &ObjectRef, watch_whole_kinds: bool) -> Self {
        let ObjectRef { kind, key } = target;
        let is_many = Kind::DELIVERED.contains(kind)
            || matches!(*kind, Kind::RESOURCE | Kind::HELM_CHART | Kind::PLATFORM_MESH);
        if is_many
            || (watch_whole_kinds
                && !matches!(*kind, Kind::SECRET | Kind::CONFIG_MAP | Kind::WORKSPACE))
        {
            return Self::all(*kind);
        }
        let namespace = kind.is_namespaced().then(|| key.namespace().to_owned());
        Self { kind: *kind, namespace, filter: Filter::Name(key.name().into()) }
    }

    /// Whether an object that we wrote belongs here, as far as its name tells.
    pub(super) fn admits(&self, key: &Key, is_revision: bool) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == key.namespace())
            && match &self.filter {
                Filter::All | Filter::Ours => true,
                Filter::Name(name) => name == key.name(),
                Filter::Revisions => is_revision,
                Filter::Labels(_) => false,
            }
    }

    pub(super) fn select(&self, config: watcher::Config) -> watcher::Config {
        match &self.filter {
            Filter::All | Filter::Ours => config,
            Filter::Name(name) => {
                let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                config.fields(&format!("metadata.name={name}"))
            }
            Filter::Revisions => config.fields(&format!("type={REVISION_SECRET_TYPE}")),
            Filter::Labels(selector) => config.labels(selector),
        }
    }
}
