//! Which kinds are guarded.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::base::OBJECT_NAME;
use crate::model::inventory::GroupKind;
use crate::model::node::Node;

/// Each kind with its group. The custom kinds are those whose operators delete the claims with the object.
const GUARDED_BY_DEFAULT: [(&str, &str); 14] = [
    ("PersistentVolumeClaim", ""),
    ("PersistentVolume", ""),
    ("Namespace", ""),
    ("CustomResourceDefinition", "apiextensions.k8s.io"),
    ("Cluster", "postgresql.cnpg.io"),
    ("postgresql", "acid.zalan.do"),
    ("PostgresCluster", "postgres-operator.crunchydata.com"),
    ("MariaDB", "k8s.mariadb.com"),
    ("ClickHouseInstallation", "clickhouse.altinity.com"),
    ("Elasticsearch", "elasticsearch.k8s.elastic.co"),
    ("Etcd", "druid.gardener.cloud"),
    ("Kafka", "kafka.strimzi.io"),
    ("KafkaNodePool", "kafka.strimzi.io"),
    ("RabbitmqCluster", "rabbitmq.com"),
];

/// The other kinds that `protect` takes without a group.
const WELL_KNOWN: [(&str, &str); 6] = [
    ("ConfigMap", ""),
    ("Secret", ""),
    ("Service", ""),
    ("ServiceAccount", ""),
    ("Deployment", "apps"),
    ("StatefulSet", "apps"),
];

const MAX_KINDS: usize = 20;

/// A component's `protect`: the kinds that it adds, and the kinds that it takes off. Revisions store this type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Protection(BTreeMap<GroupKind, bool>);

impl Protection {
    pub(crate) fn read(map: &Node<'_>) -> Self {
        if map.entries().nth(MAX_KINDS).is_some() {
            map.error(format!("may name at most {MAX_KINDS} kinds"));
        }
        let mut kinds = BTreeMap::new();
        for (name, switch) in
            map.entries().take(MAX_KINDS).filter(|(_, switch)| !switch.value.is_null())
        {
            let known =
                GUARDED_BY_DEFAULT.iter().chain(&WELL_KNOWN).find(|(kind, _)| *kind == name);
            let kind = known.map_or_else(
                || GroupKind::from(name.to_owned()),
                |(kind, group)| GroupKind::new(kind, group),
            );
            let is_capitalised =
                kind.kind.starts_with(|c: char| c.is_ascii_uppercase()) || is_default(&kind);
            let is_kind = is_capitalised && kind.kind.chars().all(|c| c.is_ascii_alphanumeric());
            if is_kind && (known.is_some() || (OBJECT_NAME.allows)(&kind.group)) {
                kinds.insert(kind, switch.is_on());
            } else {
                switch.error(
                    "must be a kind with its API group, such as `Redis.databases.example.com`",
                );
            }
        }
        Self(kinds)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn covers(&self, kind: &GroupKind) -> bool {
        self.0.get(kind).copied().unwrap_or_else(|| is_default(kind))
    }

    /// Whether the kind is taken off, so that its objects are not guarded even if they own claims.
    pub(crate) fn lifts(&self, kind: &GroupKind) -> bool {
        self.0.get(kind) == Some(&false)
    }

    /// The kinds that are guarded by default, and are not taken off.
    pub(super) fn defaults(&self) -> impl Iterator<Item = GroupKind> {
        GUARDED_BY_DEFAULT
            .iter()
            .map(|(kind, group)| GroupKind::new(kind, group))
            .filter(|kind| !self.lifts(kind))
    }

    pub(super) fn additions(&self) -> impl Iterator<Item = &GroupKind> {
        self.0.keys().filter(|kind| !self.lifts(kind) && !is_default(kind))
    }

    /// The kinds that `protect` names, whether it adds them or takes them off.
    pub(crate) fn named(&self) -> impl Iterator<Item = &GroupKind> {
        self.0.keys()
    }

    pub(crate) fn default_kinds() -> Vec<GroupKind> {
        Self::default().defaults().collect()
    }

    /// Guards whatever either of the two guards.
    pub(crate) fn widened_by(&self, other: &Self) -> Self {
        let joint = |kind: &GroupKind| match self.lifts(kind) && other.lifts(kind) {
            true => Some(false),
            false => {
                (!is_default(kind) && (self.covers(kind) || other.covers(kind))).then_some(true)
            }
        };
        Self(
            self.named()
                .chain(other.named())
                .filter_map(|kind| Some((kind.clone(), joint(kind)?)))
                .collect(),
        )
    }
}

fn is_default(kind: &GroupKind) -> bool {
    GUARDED_BY_DEFAULT.contains(&(&kind.kind, &kind.group))
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{{{}}}",
            self.0.iter().map(|(kind, is_on)| format!("{kind}: {is_on}")).join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_kind_is_lifted_only_if_both_lift_it_and_added_if_either_adds_it() {
        let read = |kinds| serde_json::from_value::<Protection>(kinds).unwrap();
        let one = read(
            json!({"Namespace": false, "PersistentVolume": false, "Secret": false, "StatefulSet.apps": false}),
        );
        let other = read(json!({"Namespace": false, "Secret": true}));
        assert_eq!(one.widened_by(&other), read(json!({"Namespace": false, "Secret": true})));
        assert_eq!(other.widened_by(&one), one.widened_by(&other));
    }
}
