//! Putting a resolved image into Helm values.

use serde_json::{Map, Value};

use super::{Artifact, Coordinates, ImageRole};

/// Sets the tag at the role's path and, where OCM gave them, the coordinates beside it.
pub(crate) fn inject(values: &mut Value, role: &ImageRole, artifact: &Artifact) {
    let Artifact::Image { tag, coordinates } = artifact else { return };
    let Some((leaf, parents)) = role.path.split_last() else { return };
    let image = parents
        .iter()
        .fold(as_map(values), |map, key| as_map(map.entry(key.as_str()).or_insert(Value::Null)));
    image.insert(leaf.clone(), tag.as_str().into());

    let Some(Coordinates { registry, repository, digest }) = coordinates else { return };
    let beside = if role.combined {
        [None, Some(format!("{registry}/{repository}")), None]
    } else {
        [Some(registry.clone()), Some(repository.clone()), digest.clone()]
    };
    let names = ["registry", "repository", "digest"];
    if names.contains(&leaf.as_str()) {
        return;
    }
    for (name, value) in names.into_iter().zip(beside) {
        match value {
            Some(value) => image.insert(name.into(), value.into()),
            None => image.remove(name),
        };
    }
}

/// An image wins over the profile, so whatever stands in its way becomes a map.
fn as_map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Map::new().into();
            as_map(other)
        }
    }
}
