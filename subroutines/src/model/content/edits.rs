//! What a component's change consists of.

use crate::model::ocm::{Artifact, ResolvedArtifact};
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Component, helm_values};
use crate::base::{Digest, yaml};
use crate::object::Kind;

impl Component {
    /// What may have made the component fail with this entry: the new charts and images, or else the new values.
    pub(crate) fn suspects_since(&self, before: Option<&Arc<Self>>) -> BTreeSet<Digest> {
        Some(new_artifacts(before, self))
            .filter(|new| !new.is_empty())
            .unwrap_or_else(|| new_values(before, self))
    }

    /// The charts and images that this entry has, and `before` lacks.
    pub(crate) fn new_versions_since(&self, before: Option<&Arc<Self>>) -> BTreeSet<Digest> {
        new_artifacts(before, self)
    }

    /// Whether the change from `before` to this entry brings any of the `suspects`.
    pub(crate) fn brings(&self, before: Option<&Arc<Self>>, suspects: &BTreeSet<Digest>) -> bool {
        !suspects.is_empty()
            && (!new_artifacts(before, self).is_disjoint(suspects)
                || !new_values(before, self).is_disjoint(suspects))
    }

    /// Whether this entry has the charts and images of the `earlier` entry.
    pub fn has_versions_of(&self, earlier: &Self) -> bool {
        let mut pairs = self.artifacts.values().zip(earlier.artifacts.values());
        self.artifacts.keys().eq(earlier.artifacts.keys())
            && pairs.all(|(own, other)| own == other || own.only_adds_digest_to(other))
    }

    /// This entry, with the edit of Helm values that leads from `asked` to `edited`.
    ///
    /// An edit that comes with other versions may be meant for them, and is left out. So is the edit of a value that
    /// `asked` has changed too, since the new value may include the change that is kept back.
    pub(crate) fn with_edit(self: &Arc<Self>, asked: &Self, edited: &Self) -> Arc<Self> {
        let own = values_of(self);
        let (Some(release), true) = (&self.release, edited.has_versions_of(asked)) else {
            return self.clone();
        };
        let as_map = |values: Value| if values.is_null() { json!({}) } else { values };
        let [own, asked, edited] = [own, values_of(asked), values_of(edited)].map(as_map);
        let Some(merged) =
            merge(Some(&own), Some(&asked), Some(&edited)).filter(|merged| *merged != own)
        else {
            return self.clone();
        };
        let release = match release.target().kind {
            Kind::APPLICATION => release.with_field(
                "/spec/source/helm",
                "values",
                Some(yaml::to_string(&merged).into()),
            ),
            _ => release.with_field("/spec", "values", Some(merged)),
        };
        Arc::new(Self { release: Some(release), ..Self::clone(self) })
    }
}

fn new_artifacts(before: Option<&Arc<Component>>, after: &Component) -> BTreeSet<Digest> {
    let identify = |resolved: &Arc<ResolvedArtifact>| match &resolved.artifact {
        // Only the lookup says what such a version is a version of.
        Artifact::Image { coordinates: None, .. } | Artifact::Helm { chart: None, .. } => {
            Digest::of(json!(**resolved).to_string())
        }
        artifact => Digest::of(json!(artifact).to_string()),
    };
    let all = |entry: &Component| BTreeSet::from_iter(entry.artifacts.values().map(identify));
    &all(after) - &before.map(|before| all(before)).unwrap_or_default()
}

fn new_values(before: Option<&Arc<Component>>, after: &Component) -> BTreeSet<Digest> {
    fn collect(path: &str, before: &Value, after: &Value, found: &mut BTreeSet<Digest>) {
        match after {
            _ if before == after => {}
            Value::Object(entries) => {
                entries.iter().for_each(|(key, entry)| {
                    collect(&format!("{path}/{key}"), &before[key], entry, found)
                });
            }
            leaf => found.extend([Digest::of(format!("{path}={leaf}"))]),
        }
    }
    let mut found = BTreeSet::new();
    collect(
        "",
        &before.map(|before| values_of(before)).unwrap_or_default(),
        &values_of(after),
        &mut found,
    );
    found
}

fn values_of(entry: &Component) -> Value {
    entry
        .release
        .as_ref()
        .map(|release| helm_values(&release.value()).into_owned())
        .unwrap_or_default()
}

/// A three-way merge in which `own` wins a conflict.
fn merge(own: Option<&Value>, base: Option<&Value>, edited: Option<&Value>) -> Option<Value> {
    let nothing = Map::new();
    let as_map = |value: Option<&'_ Value>| {
        value.map_or(Some(nothing.clone()), |value| value.as_object().cloned())
    };
    if own == base || base == edited {
        return if own == base { edited } else { own }.cloned();
    }
    if let [Some(Value::Array(own)), Some(Value::Array(base)), Some(Value::Array(edited))] =
        [own, base, edited]
        && own.len() == base.len()
        && base.len() == edited.len()
    {
        return (0..own.len())
            .map(|index| merge(own.get(index), base.get(index), edited.get(index)))
            .collect();
    }
    let [Some(own_map), Some(base), Some(edited)] = [own, base, edited].map(as_map) else {
        return own.cloned();
    };
    let entry = |key: &String| {
        Some((key.clone(), merge(own_map.get(key), base.get(key), edited.get(key))?))
    };
    let merged = Map::from_iter(own_map.keys().chain(edited.keys()).filter_map(entry));
    (own.is_some() || !merged.is_empty()).then(|| merged.into())
}
