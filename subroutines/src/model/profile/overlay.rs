//! `overlay`: partial objects that are merged over what the operator generates.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::base::{LABEL_VALUE, METADATA_KEY, Path, nearest};
use crate::model::kinds::{delivered, rules};
use crate::model::node::Node;
use crate::object::{DesiredObject, Kind};

/// A section's overlay is copied into each of its components.
const MAX_SHARED_BYTES: usize = 16 << 10;

/// Labels and annotations by which the operator knows and steers its objects.
const OWN_PREFIX: &str = "core.platform-mesh.io/";

/// Keys of `spec` whose single entry is easily written without its list.
const LISTS: [&str; 5] =
    ["valuesFrom", "postRenderers", "patches", "ignoreDifferences", "ocmConfig"];

/// The kinds that the operator writes for a component.
pub(super) fn kinds() -> impl Iterator<Item = Kind> {
    delivered().filter(|kind| *kind != Kind::APP_PROJECT).chain([Kind::RESOURCE])
}

/// The overlays of a component. The section's overlay comes first.
#[derive(Clone, Default)]
pub(crate) struct Overlays(Vec<Arc<BTreeMap<Kind, Value>>>);

impl Overlays {
    pub(super) fn of_section(section: &Node<'_>) -> Self {
        let node = section.get("overlay");
        if node.value.to_string().len() > MAX_SHARED_BYTES {
            node.error("must be at most 16 KiB, since every component gets a copy");
            return Self::default();
        }
        if node.value.pointer("/HelmRelease/spec/releaseName").is_some_and(Value::is_string) {
            let message = "gives every component of the section the same Helm release; set this field on one component";
            node.get("HelmRelease").get("spec").get("releaseName").warn(message);
        }
        Self::default().followed_by(section)
    }

    /// These overlays, and then the overlay of `entry`.
    pub(super) fn followed_by(&self, entry: &Node<'_>) -> Self {
        let (node, mut own) = (entry.get("overlay"), BTreeMap::new());
        for (name, object) in node.entries() {
            match kinds().find(|kind| kind.name() == name) {
                Some(kind) => own.extend(read(kind, &object).map(|patch| (kind, patch))),
                None => object.error(format!(
                    "is no kind that is written for a component; the kinds are {}",
                    kinds().map(Kind::name).join(", ")
                )),
            }
        }
        let own = Some(own).filter(|own| !own.is_empty()).map(Arc::new);
        Self(self.0.iter().cloned().chain(own).collect())
    }

    /// Merges the overlays over `body`, as JSON merge patches.
    pub fn merge_over(&self, kind: Kind, body: &mut Value) {
        // A section may mix kinds of chart, and no release may get the exclusive fields of another kind.
        let exclusive = rules(kind).exclusive.iter().map(|field| Path::of(field.iter().copied()));
        let foreign: Vec<Path> = exclusive.filter(|path| path.find(body).is_none()).collect();
        for patch in self.patches(kind) {
            json_patch::merge(body, patch);
        }
        for path in foreign {
            path.remove_from(body);
        }
    }

    pub fn applied_to(&self, object: DesiredObject) -> DesiredObject {
        let target = object.target();
        if self.patches(target.kind).next().is_none() {
            return object;
        }
        let mut body = object.value();
        self.merge_over(target.kind, &mut body);
        DesiredObject::new(target.clone(), body)
    }

    /// What the last overlay that has this field says.
    pub fn field(&self, kind: Kind, pointer: &str) -> Option<&Value> {
        self.patches(kind).filter_map(|patch| patch.pointer(pointer)).last()
    }

    fn patches(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(move |overlay| overlay.get(&kind))
    }
}

/// Warns of the parts of the overlay of `entry` that have no effect on objects of the `written` kinds.
pub(super) fn warn_of_unused(entry: &Node<'_>, written: &[Kind]) {
    let overlay = entry.get("overlay");
    for kind in kinds().filter(|kind| !overlay.value[kind.name()].is_null()) {
        if !written.contains(&kind) {
            let names = written.iter().map(|kind| kind.name()).join(", ");
            overlay
                .get(kind.name())
                .warn(format!("is ignored; the kinds written here are {names}"));
        }
    }
    let has_template =
        written.contains(&Kind::HELM_REPOSITORY) || written.contains(&Kind::GIT_REPOSITORY);
    if !has_template && overlay.value.pointer("/HelmRelease/spec/chart").is_some() {
        let message = "is ignored, since the chart comes through `chartRef`; set this field on the OCIRepository";
        overlay.get("HelmRelease").get("spec").get("chart").warn(message);
    }
}

fn read(kind: Kind, object: &Node<'_>) -> Option<Value> {
    let mut patch = Map::new();
    for (key, part) in object.entries() {
        match key {
            "metadata" => patch.extend([(key.to_owned(), metadata(&part))]),
            "spec" => patch.extend(spec(kind, &part).map(|spec| (key.to_owned(), spec))),
            _ => part.error("is not allowed here; an overlay has `metadata` and `spec`"),
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

fn metadata(node: &Node<'_>) -> Value {
    let mut metadata = Value::from(Map::new());
    for (field, map) in node.entries() {
        if field != "labels" && field != "annotations" {
            map.error("cannot be set; an overlay has only `labels` and `annotations` here");
            continue;
        }
        for (key, entry) in map.entries() {
            entry.check(key, METADATA_KEY);
            if key.starts_with(OWN_PREFIX) {
                entry.error(format!(
                    "cannot be set; keys under {OWN_PREFIX} belong to the operator"
                ));
            }
            let text = if field == "labels" { entry.checked(LABEL_VALUE) } else { entry.text() };
            let is_removed = entry.value.is_null();
            metadata[field][key] = (!is_removed).then(|| text.unwrap_or_default()).into();
        }
    }
    metadata
}

fn spec(kind: Kind, node: &Node<'_>) -> Option<Value> {
    let (spec, rules) = (node.map()?, rules(kind));
    for (field, remedy) in rules.reserved {
        check_reserved(node, field, remedy);
    }
    warn_of_slips(kind, node);
    warn_of_split_secrets(node);
    Some(spec)
}

/// The CRD may be newer than our list of its keys, so an unknown key alone is no finding.
fn warn_of_slips(kind: Kind, spec: &Node<'_>) {
    let (own, has) = (rules(kind), |kind, key: &str| rules(kind).spec_keys().any(|k| k == key));
    for (key, entry) in spec.entries() {
        if !has(kind, key) {
            if let Some(meant) = nearest(key, own.spec_keys()) {
                entry.slip(format!("is no field of {kind}; did you mean `{meant}`?"));
            } else if let Some(other) = kinds().find(|other| has(*other, key)) {
                entry.warn(format!("is no field of {kind}; did you mean to set it on {other}?"));
            }
        } else if key == "interval" && entry.value.is_null() && kind != Kind::HELM_REPOSITORY {
            entry.warn(format!("cannot be removed, since every {kind} needs one"));
        } else if LISTS.contains(&key) && entry.value.is_object() {
            entry.warn("must be a list; put `-` before the entry");
        } else if entry.value.is_object() {
            for (inner, field) in
                entry.entries().filter(|(k, _)| own.keys_in(key).all(|known| known != *k))
            {
                if let Some(meant) = nearest(inner, own.keys_in(key)) {
                    field.slip(format!("is no field of {kind}; did you mean `{meant}`?"));
                }
            }
        }
    }
}

/// Without `literal`, Flux reads the value as Helm's `--set` does.
fn warn_of_split_secrets(spec: &Node<'_>) {
    if !spec.value["valuesFrom"].is_array() {
        return;
    }
    for entry in spec.get("valuesFrom").items() {
        let Node { value, .. } = entry;
        if value["kind"] == "Secret"
            && value["targetPath"].is_string()
            && value["literal"].is_null()
        {
            entry.warn("cuts the value at a comma and drops its backslashes; add `literal: true`");
        }
    }
}

/// Refuses an overlay that sets or removes the field at `keys` below `node`.
fn check_reserved(node: &Node<'_>, keys: &[&str], remedy: &str) {
    match keys.split_first() {
        Some((key, rest)) if node.value.is_object() => {
            if node.value.get(key).is_some() {
                check_reserved(&node.get(key), rest, remedy);
            }
        }
        _ => node.error(format!("cannot be set by an overlay; {remedy}")),
    }
}
