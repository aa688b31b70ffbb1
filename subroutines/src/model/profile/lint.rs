//! Warnings about input that is valid and most likely a mistake. Each warning names its remedy.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use super::ComponentSpec;
use crate::base::{Path, Step, is_on, nearest};
use crate::model::keys::{OtherKeys, Shape};
use crate::model::node::{Findings, Node};
use crate::model::ocm::{Role, USE_A_PIN};
use crate::model::release::RELEASE_KINDS;
use crate::model::technology::Technology;
use crate::object::{Key, Kind};

/// Warns of the keys that nothing reads in a section of that technology.
pub(super) fn unknown_keys(section: &Node<'_>, technology: Technology) {
    visit(section, Place { technology, is_enabled: true, entry_depth: 0 });
}

/// Warns of the keys of this map that nearly spell a known key. Returns the other unknown keys.
pub(super) fn misspelt_keys<'a>(node: &'a Node<'a>) -> Vec<(&'a str, Node<'a>)> {
    let mut others = Vec::new();
    let entries = node.value.is_object().then(|| node.entries()).into_iter().flatten();
    for (key, entry) in entries.filter(|(key, _)| node.shape.at(key).is_none()) {
        match nearest(key, node.shape.keys().map(|(name, ..)| *name)) {
            _ if entry.is_read_by_a_template() => {}
            Some(meant) => entry.slip(format!("is ignored; did you mean `{meant}`?")),
            None => others.push((key, entry)),
        }
    }
    others
}

/// Warns of the annotations of an image that nearly spell one of its settings.
pub(super) fn misspelt_settings(annotations: &Node<'_>) {
    let known = ["artifact", "repo", "for", "path", "image-ref", "version-path", "unsuspend"];
    for key in annotations.value.as_object().into_iter().flat_map(|map| map.keys()) {
        if let Some(meant) = nearest(key, known).filter(|meant| meant != key) {
            let setting = annotations.get(key);
            let message = format!("has no effect; did you mean `{meant}`?");
            // The release that the image was meant for would lose the image.
            if let Some(release) = setting.value.as_str().filter(|_| meant == "for") {
                setting.slip_about(release.rsplit('/').next().unwrap_or_default(), &message);
            }
            setting.slip(message);
        }
    }
}

#[derive(Clone, Copy)]
struct Place {
    technology: Technology,
    /// In a disabled entry, only a misspelt key may matter.
    is_enabled: bool,
    /// The length of the path to the service or infra entry.
    entry_depth: usize,
}

/// The parser reports a value of the wrong type.
fn visit(node: &Node<'_>, mut place: Place) {
    match (node.shape, node.value) {
        (Shape::List(_), Value::Array(_)) => {
            for item in node.items() {
                visit(&item, place);
            }
            return;
        }
        (Shape::Keys(_, other_keys), Value::Object(_)) => {
            if node.shape.at("enabled").is_some() {
                place.is_enabled = is_on(&node.value["enabled"]);
                place.entry_depth = node.path().0.len();
                // `templates` has taken effect before the parser runs. This call only gives the warning.
                node.get("templates").is_on();
            }
            for (_, entry) in misspelt_keys(node) {
                if place.is_enabled && *other_keys != OtherKeys::Variables && !entry.value.is_null()
                {
                    let message =
                        format!("is ignored; {}", remedy(node, &entry, *other_keys, place));
                    // Values that have lost their indentation leave `values:` empty.
                    if node.value.get("values").is_some_and(Value::is_null) {
                        entry.slip(message);
                    } else {
                        entry.warn(message);
                    }
                }
            }
        }
        (Shape::Named(_), Value::Object(_)) => {}
        _ => return,
    }
    for (_, entry) in node.entries() {
        visit(&entry, place);
    }
}

fn remedy(parent: &Node<'_>, node: &Node<'_>, other_keys: OtherKeys, place: Place) -> String {
    if other_keys == OtherKeys::Mistakes {
        let used = parent.shape.keys().filter(|(_, shape, _)| !matches!(shape, Shape::Unused));
        return format!("the keys here are {}", used.map(|key| key.0).join(", "));
    }
    let inside = Path(node.path().0.split_off(place.entry_depth));
    let Some(Step::Key(first)) = inside.0.first() else { return String::new() };
    let mut kinds =
        RELEASE_KINDS.iter().filter(|k| k.technology == place.technology && k.kind != Kind::MODULE);
    match kinds.find(|k| k.rules.spec_keys().any(|key| key == first)) {
        Some(release) => format!("put this key at overlay.{}.spec.{inside}", release.kind),
        None if first == "version" => USE_A_PIN.into(),
        None => "a Helm value goes under `values`".into(),
    }
}

/// Warns of the names in `dependsOn` and `for` that the profile lacks. `disabled` are the profile's entries
/// that have no release.
pub(super) fn unknown_names(
    components: &BTreeMap<Key, ComponentSpec>,
    disabled: &BTreeSet<Key>,
    findings: &Findings,
) {
    let known: BTreeSet<&str> = components.keys().chain(disabled).map(Key::name).collect();
    let check = |path: Path, name: &str, effect: &str, with_namespace: &str| {
        // Finding a near name takes a pass over all names.
        if !known.contains(name) && !findings.has_enough_warnings() {
            let remedy = match nearest(name, known.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("if the dependency is a release of your own, {with_namespace}"),
            };
            findings.warning(path, format!("names no component, so {effect}; {remedy}"));
        }
    };
    for component in components.values().filter(|c| c.is_service) {
        let dependencies = component.depends_on.iter().flatten().enumerate();
        for (index, dependency) in dependencies.filter(|(_, dep)| dep.namespace.is_none()) {
            let path = component.origin.join(&[Step::Key("dependsOn".into()), Step::Index(index)]);
            check(
                path,
                &dependency.name,
                "the release may wait for ever",
                "add the dependency's `namespace`",
            );
        }
        for lookup in &component.lookups {
            if let Some(Role::Image(image)) = &lookup.role
                && image.release.namespace.is_none()
            {
                let (path, effect) =
                    (lookup.origin.clone(), "no release of the platform gets this image");
                check(path, &image.release.name, effect, "write `for: <namespace>/<name>`");
            }
        }
    }
}
