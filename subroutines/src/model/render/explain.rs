//! Where each setting of a component came from.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Resolutions;
use crate::base::path::{Path, Step};
use crate::model::ocm::{Role, images};
use crate::model::profile::{Blueprint, Input, Origin, Problem, Suppliers};
use crate::object::Key;

/// One value of a component's entry, after merging.
pub struct Setting {
    /// Its key within the entry.
    pub path: Path,
    /// Its value. A list is one value, since layers replace lists whole.
    pub value: Value,
    /// What gave it.
    pub supplier: Supplier,
}

/// What gave a [`Setting`] its value.
pub enum Supplier {
    /// A layer of the input.
    Layer {
        /// What users call that layer.
        name: &'static str,
        /// Where the key is written.
        at: Problem,
    },
    /// An image Resource.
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

    let mut injectors = BTreeMap::new();
    for binding in blueprint
        .bindings
        .iter()
        .chain(&resolved.user_bindings)
        .filter(|it| it.release == *component)
    {
        if let (Role::Image(role), Some(pin)) =
            (&binding.role, resolved.pins.get(&binding.resource))
        {
            images::inject(&mut entry["values"], role, &pin.artifact);
            // On empty values, it leaves exactly the keys that it sets.
            let mut own = Value::Null;
            images::inject(&mut own, role, &pin.artifact);
            injectors.extend(
                leaves(Path::of(["values"]), own)
                    .into_iter()
                    .map(|(path, _)| (path, &binding.resource)),
            );
        }
    }

    let suppliers = Suppliers::new(input);
    let setting = |(path, value): (Path, Value)| {
        let supplier = match injectors.get(&path) {
            Some(&resource) => Supplier::Resource(resource.clone()),
            None => {
                let at = suppliers.locate(&spec.origin.join(&path.0), String::new());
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

fn leaves(path: Path, value: Value) -> Vec<(Path, Value)> {
    match value {
        Value::Object(entries) if !entries.is_empty() => entries
            .into_iter()
            .flat_map(|(key, entry)| leaves(path.join(&[Step::Key(key)]), entry))
            .collect(),
        leaf => vec![(path, leaf)],
    }
}
