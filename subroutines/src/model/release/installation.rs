//! What a release installs, apart from its version and values.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::Key;

/// Tells whether two releases stand for the same workloads. The type is part of the stored format. A field
/// that does not apply to a kind, or is not known, is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Installation {
    /// The name that Helm is given.
    pub name: String,
    pub namespace: String,
    /// The last part of the chart's address or of the path in git. That is as near to the chart's
    /// name as the operator gets.
    pub chart: String,
    /// For a chart in git: the last part of the repository's URL.
    pub repository: String,
    /// The namespace in which Helm keeps its record.
    pub storage_namespace: String,
    /// Argo CD's destination.
    pub server: String,
    /// Whether the workloads are in another cluster than the release.
    pub is_remote: bool,
    /// The object through which Flux reaches a remote cluster, as `namespace/name`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub kubeconfig: String,
    /// What Kustomize or Argo CD does to the names and namespaces of the objects.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub renaming: String,
    /// The input has asked for another chart to be an ordinary upgrade.
    #[serde(skip)]
    pub swaps_charts_in_place: bool,
}

impl Installation {
    /// Why a controller deletes these workloads when their release is changed to stand for `new`.
    pub fn reason_to_reinstall(&self, new: &Self) -> Option<String> {
        self.reason_to_relocate(new).or_else(|| self.reason_to_swap_chart(new))
    }

    /// Like `reason_to_reinstall`, for the chart alone.
    pub fn reason_to_swap_chart(&self, new: &Self) -> Option<String> {
        let chart = [
            (if new.repository.is_empty() { "chart" } else { "path" }, &self.chart, &new.chart),
            ("git repository", &self.repository, &new.repository),
        ];
        first_change(chart).filter(|_| !new.swaps_charts_in_place)
    }

    /// Like `reason_to_reinstall`, for everything but the chart.
    pub fn reason_to_relocate(&self, new: &Self) -> Option<String> {
        first_change([
            ("target namespace", &self.namespace, &new.namespace),
            ("release name", &self.name, &new.name),
            ("storage namespace", &self.storage_namespace, &new.storage_namespace),
        ])
        .or_else(|| {
            let cause = match () {
                // A URL may have a password in it.
                () if differ(&self.server, &new.server) => "its destination server changes",
                () if self.renaming != new.renaming => "its objects get other names or namespaces",
                () => return None,
            };
            Some(cause.into())
        })
    }

    /// Whether Flux may install `new` on another cluster, and leave these workloads where they are.
    pub fn changes_cluster_for(&self, new: &Self) -> bool {
        self.kubeconfig != new.kubeconfig
    }

    /// Whether two installations are the same Helm release, or give Helm the same name in one namespace.
    pub fn collides_with(&self, other: &Self) -> bool {
        let is_one_cluster = (!self.is_remote && !other.is_remote)
            || (&self.server, &self.kubeconfig) == (&other.server, &other.kubeconfig);
        let shares_storage =
            !self.storage_namespace.is_empty() && self.storage_namespace == other.storage_namespace;
        is_one_cluster
            && !self.name.is_empty()
            && self.name == other.name
            && (self.namespace == other.namespace || shares_storage)
    }

    /// The namespaces of the workloads and of Helm's record, each with the release's name. Two installations
    /// that collide have a place in common.
    pub fn places(&self) -> Vec<Key> {
        let namespaces = [&self.namespace, &self.storage_namespace].into_iter();
        let given = namespaces.filter(|namespace| !namespace.is_empty());
        let mut places = Vec::from_iter(given.map(|namespace| Key::new(namespace, &self.name)));
        places.dedup();
        places
    }

    /// Whether a release for `new` can go on with the workloads of this installation.
    pub fn can_be_handed_to(&self, new: &Self) -> bool {
        self.has_the_chart_of(new)
            && self.is_remote == new.is_remote
            && !differ(&self.name, &new.name)
            && !differ(&self.namespace, &new.namespace)
            && !differ(&self.server, &new.server)
            && self.renaming == new.renaming
    }

    /// Whether `other` may install objects of the same names, which uninstalling `self` would delete.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.has_the_chart_of(other) && !differ(&self.namespace, &other.namespace)
    }

    fn has_the_chart_of(&self, other: &Self) -> bool {
        !self.chart.is_empty()
            && self.chart == other.chart
            && !differ(&self.repository, &other.repository)
    }
}

fn first_change<'a>(
    fields: impl IntoIterator<Item = (&'a str, &'a String, &'a String)>,
) -> Option<String> {
    let (field, old, new) = fields.into_iter().find(|(_, old, new)| differ(old, new))?;
    Some(format!("its {field} changes from {old} to {new}"))
}

/// For [`Installation::kubeconfig`], of a HelmRelease or a Kustomization.
pub(super) fn kubeconfig_of(release: &Value) -> String {
    let reference = &release["spec"]["kubeConfig"];
    if !reference.is_object() {
        return String::new();
    }
    let name = text_or(reference, "/secretRef/name", &text_or(reference, "/configMapRef/name", ""));
    let key = text_or(reference, "/secretRef/key", "value");
    format!("{}/{name}/{key}", text_or(release, "/metadata/namespace", ""))
}

/// For [`Installation::renaming`]: the fields at `pointers` that are set.
pub(super) fn renaming_by(object: &Value, pointers: &[&str]) -> String {
    let mut set = pointers.iter().filter_map(|pointer| {
        let text = object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())?;
        Some(format!("{}={text}", pointer.rsplit('/').next()?))
    });
    set.join(" ")
}

fn differ(old: &str, new: &str) -> bool {
    !old.is_empty() && !new.is_empty() && old != new
}

/// The text at `pointer`, or else `default`.
pub(super) fn text_or(object: &Value, pointer: &str, default: &str) -> String {
    let text = object.pointer(pointer).and_then(Value::as_str);
    text.filter(|text| !text.is_empty()).unwrap_or(default).to_owned()
}

/// The last part of the path or URL at `pointer`.
pub(super) fn last_part(object: &Value, pointer: &str) -> String {
    let text = text_or(object, pointer, "");
    let last = text.trim_end_matches('/').rsplit(['/', '@']).next().unwrap_or_default();
    last.trim_end_matches(".git").to_owned()
}
