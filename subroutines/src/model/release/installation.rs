//! What a release installs, apart from its version and values.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Tells whether two releases stand for the same workloads. It is part of the stored format, and
/// what does not apply to a kind, or is not known, is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Installation {
    /// The name that Helm is given.
    pub name: String,
    /// The target namespace.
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
}

impl Installation {
    /// Why a controller uninstalls this, when its release is changed to stand for `new`.
    pub fn reason_to_reinstall(&self, new: &Self) -> Option<String> {
        let fields = [
            ("target namespace", &self.namespace, &new.namespace),
            ("release name", &self.name, &new.name),
            ("storage namespace", &self.storage_namespace, &new.storage_namespace),
            (if new.repository.is_empty() { "chart" } else { "path" }, &self.chart, &new.chart),
            ("git repository", &self.repository, &new.repository),
        ];
        match fields.into_iter().find(|(_, old, new)| differ(old, new)) {
            Some((field, old, new)) => Some(format!("its {field} changes from {old} to {new}")),
            // A URL may have a password in it.
            None => {
                differ(&self.server, &new.server).then(|| "its destination server changes".into())
            }
        }
    }

    /// Whether a release for `new` can go on with the workloads of this one.
    pub fn can_be_handed_to(&self, new: &Self) -> bool {
        self.has_the_chart_of(new)
            && self.is_remote == new.is_remote
            && !differ(&self.name, &new.name)
            && !differ(&self.namespace, &new.namespace)
            && !differ(&self.server, &new.server)
    }

    /// Whether `other` may install objects of the same names, which an uninstall of this one would
    /// delete.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.has_the_chart_of(other) && !differ(&self.namespace, &other.namespace)
    }

    fn has_the_chart_of(&self, other: &Self) -> bool {
        !self.chart.is_empty()
            && self.chart == other.chart
            && !differ(&self.repository, &other.repository)
    }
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
