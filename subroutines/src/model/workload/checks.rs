//! Which objects count for a component's health, and by what.

use serde::{Deserialize, Serialize};

use crate::base::{NAMESPACE, OBJECT_NAME};
use crate::model::inventory::{GroupKind, InventoryEntry};
use crate::model::node::Node;
use crate::object::{Key, Kind};

/// The kinds that have rules of their own.
pub(crate) const WORKLOAD_KINDS: [Kind; 5] =
    [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::JOB, Kind::VOLUME_CLAIM];

const MAX_CHECKS: usize = 50;

/// An entry of a component's `healthChecks`. Revisions store this type.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HealthCheck {
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
    /// A condition's type, and the status that the condition must have.
    pub condition: Option<(String, String)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignore: bool,
}

impl HealthCheck {
    pub fn all_of(list: &Node<'_>) -> Vec<Self> {
        if list.items().nth(MAX_CHECKS).is_some() {
            list.error(format!("may have at most {MAX_CHECKS} entries"));
        }
        list.items().take(MAX_CHECKS).map(|entry| Self::read(&entry)).collect()
    }

    fn read(entry: &Node<'_>) -> Self {
        let (kind, status) = (entry.get("kind"), entry.get("status"));
        // Without quotes, YAML reads `True` as a switch.
        let wanted = match status.text().unwrap_or("True".into()).to_lowercase().as_str() {
            "true" => "True",
            "false" => "False",
            _ => {
                status.error("must be `True` or `False`");
                "True"
            }
        };
        let check = Self {
            api_version: entry.get("apiVersion").text(),
            kind: kind.required(None),
            namespace: entry.get("namespace").checked(NAMESPACE),
            name: entry.get("name").checked(OBJECT_NAME),
            condition: entry.get("condition").text().map(|type_| (type_, wanted.into())),
            ignore: entry.get("ignore").is_on(),
        };
        if !check.kind.is_empty() && !is_kind_name(&check.kind) {
            kind.error("must be a kind such as `Deployment`; its group goes into `apiVersion`");
        }
        if check.ignore && check.condition.is_some() {
            entry.error("has both `ignore` and `condition`");
        }
        if check.condition.is_none() && !status.value.is_null() {
            status.error("needs a `condition`");
        }
        check
    }

    pub fn matches(&self, kind: &GroupKind, key: &Key) -> bool {
        self.kind == kind.kind
            && self
                .api_version
                .as_ref()
                .is_none_or(|version| GroupKind::in_api_version(&self.kind, version) == *kind)
            && self.namespace.as_ref().is_none_or(|namespace| namespace == key.namespace())
            && self.name.as_ref().is_none_or(|name| name == key.name())
    }

    /// The one object that the check names in full, which the chart need not have. `home` is the release's target
    /// namespace.
    pub fn named_object(&self, home: &str) -> Option<InventoryEntry> {
        let (api_version, name) =
            self.api_version.as_ref().zip(self.name.as_ref()).filter(|_| !self.ignore)?;
        Some(InventoryEntry {
            kind: GroupKind::in_api_version(&self.kind, api_version),
            version: api_version.rsplit('/').next()?.into(),
            key: Key::new(self.namespace.as_deref().unwrap_or(home), name),
            is_dropped: false,
            is_changing: false,
        })
    }
}

fn is_kind_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_uppercase())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// `None` if the object does not count. Otherwise the last of `checks` that matches the object, if one does.
pub(crate) fn check_for<'a>(
    checks: &'a [HealthCheck],
    kind: &GroupKind,
    key: &Key,
) -> Option<Option<&'a HealthCheck>> {
    match checks.iter().rfind(|check| check.matches(kind, key)) {
        Some(check) => (!check.ignore).then_some(Some(check)),
        None => {
            (kind.is_custom() || WORKLOAD_KINDS.into_iter().any(|own| kind.is(own))).then_some(None)
        }
    }
}
