//! Where each setting of a component came from.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Resolutions;
use crate::base::{Path, Step, merge};
use crate::model::keys::{PROFILE, Shape};
use crate::model::ocm::{Role, images};
use crate::model::profile::{Blueprint, Input, Origin, Problem, Suppliers};
use crate::object::{Key, Kind};

/// One value of a component's entry, after merging.
pub struct Setting {
    /// The setting's key within the entry.
    pub path: Path,
    /// A list is one value, since layers replace lists whole.
    pub value: Value,
    pub supplier: Supplier,
}

/// What gave a [`Setting`] its value.
pub enum Supplier {
    /// A layer of the input.
    Layer {
        name: &'static str,
        /// Where the key is written.
        at: Problem,
    },
    Resource(Key),
}

/// Every setting of `component`, sorted by key.
pub fn explain(
    input: Input<'_>,
    blueprint: &Blueprint,
    resolved: &Resolutions,
    component: &Key,
) -> Vec<Setting> {
    // The input has given `blueprint`, so it merges.
    let (Some(spec), Ok(merged)) = (blueprint.components.get(component), input.merged()) else {
        return Vec::new();
    };
    let mut entry = spec.origin.find(&merged).cloned().unwrap_or_default();
    drop_unread(&mut entry, PROFILE.at_path(&spec.origin));

    let (artifacts, mut injectors) = (resolved.latest_artifacts(BTreeMap::new()), BTreeMap::new());
    let bindings = blueprint.bindings.iter().chain(&resolved.user_bindings);
    for binding in bindings.filter(|binding| binding.release == *component) {
        if let (Role::Image(role), Some(found)) = (&binding.role, artifacts.get(&binding.resource))
        {
            let set =
                images::inject(&mut entry["values"], role, &found.artifact).into_iter().flatten();
            injectors
                .extend(set.map(|path| (Path::of(["values"]).join(&path.0), &binding.resource)));
        }
    }

    // The section's overlay shows where the component's own does not replace it.
    let (section, own) = (Path(spec.origin.0[..1].to_vec()), entry.clone());
    let shared = section.find(&merged).map_or(&Value::Null, |section| &section["overlay"]);
    for kind in spec.kinds().into_iter().map(Kind::name).filter(|kind| shared[kind].is_object()) {
        let mut both = shared[kind].clone();
        if own["overlay"][kind].is_object() {
            merge(&mut both, own["overlay"][kind].clone());
        }
        if !entry["overlay"].is_object() {
            entry["overlay"] = Value::Null;
        }
        entry["overlay"][kind] = both;
    }

    let suppliers = Suppliers::new(input);
    let setting = |(path, value): (Path, Value)| {
        // An image in a list counts for the whole list.
        let injector =
            injectors.range(&path..).next().filter(|(set, _)| set.0.starts_with(&path.0));
        let supplier = match injector {
            Some((_, &resource)) => Supplier::Resource(resource.clone()),
            None => {
                let holder = if path.find(&own).is_some() { &spec.origin } else { &section };
                let at = suppliers.locate(&holder.join(&path.0), String::new());
                let name = match at.origin {
                    Origin::OcmConfiguration => "ocm-configuration",
                    Origin::Profile => "profile",
                    Origin::PlatformMesh if spec.is_service => "spec.values",
                    Origin::PlatformMesh => "spec.infraValues",
                };
                Supplier::Layer { name, at }
            }
        };
        Setting { path, value, supplier }
    };
    leaves(Path::default(), entry).into_iter().map(setting).collect()
}

/// Drops the keys that nothing reads.
fn drop_unread(value: &mut Value, shape: Option<&Shape>) {
    if let (Value::Object(entries), Some(shape @ Shape::Keys(..))) = (value, shape) {
        entries.retain(|key, _| !matches!(shape.at(key), None | Some(Shape::Unused)));
        for (key, entry) in entries.iter_mut() {
            drop_unread(entry, shape.at(key));
        }
        let is_emptied = |key: &str, entry: &Value| {
            matches!(shape.at(key), Some(Shape::Keys(..)))
                && entry.as_object().is_some_and(Map::is_empty)
        };
        entries.retain(|key, entry| !is_emptied(key, entry));
    }
}

fn leaves(path: Path, value: Value) -> Vec<(Path, Value)> {
    match value {
        Value::Object(entries) if !entries.is_empty() => entries
            .into_iter()
            .flat_map(|(key, entry)| leaves(path.join(&[Step::Key(key)]), entry))
            .collect(),
        leaf => vec![(path, leaf)],
    }
}
