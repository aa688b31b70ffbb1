//! From a blueprint and what OCM resolved to sources and releases. No cluster, no clock.

pub(crate) mod argo;
mod explain;
pub(crate) mod flux;
pub(crate) mod images;
mod resolutions;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use explain::{Setting, Supplier, explain};
use platform_mesh_api::OPERATOR_CREATED_LABEL;
pub(crate) use resolutions::Pins;
pub use resolutions::Resolutions;
use serde_json::{Value, json};

use crate::object::{Key, Kind, Object, ObjectRef};
use crate::ocm::{Artifact, Role};
use crate::profile::{Blueprint, ComponentSpec, ReleaseSpec, Steer, Technology};
use crate::revision::{Component, Content};

/// What an input wants.
pub struct Rendered {
    /// The sources and releases.
    pub content: Content,
    /// The components that keep what they had, each with the Resources that it waits for.
    pub held: BTreeMap<Key, Vec<Key>>,
}

/// What the input wants, with everything that is resolved taken in.
///
/// A component with an unresolved Resource stays on its versions of `in_force`. If those answer
/// another spec, it keeps its whole entry, or is left out if it has none.
pub fn render(
    blueprint: &Blueprint,
    resolved: &Resolutions,
    in_force: Option<&Content>,
) -> Rendered {
    let mut taken = in_force.map(Content::pins).unwrap_or_default();
    taken.extend(resolved.complete().flatten().map(|(key, pin)| (key.clone(), pin.clone())));
    render_with(blueprint, &resolved.guests, &resolved.usable(&taken), in_force)
}

/// Like [`render`], on chosen versions.
pub(crate) fn render_with(
    blueprint: &Blueprint,
    guests: &[Steer],
    pins: &Pins,
    in_force: Option<&Content>,
) -> Rendered {
    let mut inputs = BTreeMap::<&Key, Vec<&Steer>>::new();
    for steer in blueprint.steers.iter().chain(guests) {
        inputs.entry(&steer.release).or_default().push(steer);
    }

    let (mut components, mut held) = (BTreeMap::<Key, Arc<Component>>::new(), BTreeMap::new());
    for (key, spec) in &blueprint.components {
        let steers = inputs.remove(key).unwrap_or_default();
        let resources = steers.iter().map(|steer| &steer.resource);
        let awaited: Vec<Key> = resources.filter(|r| !pins.contains_key(r)).cloned().collect();
        let entry = if awaited.is_empty() {
            component(blueprint, spec, &steers, pins).map(Arc::new)
        } else {
            held.insert(key.clone(), awaited);
            in_force.and_then(|content| content.components.get(key).cloned())
        };
        components.extend(entry.map(|entry| (key.clone(), entry)));
    }
    let mut kept = held.keys().filter_map(|key| components.get(key)?.release.as_ref());
    let needs_old_project = kept.any(|release| release.target().kind == Kind::APPLICATION);
    let old_project =
        in_force.and_then(|content| content.project.as_ref()).filter(|_| needs_old_project);
    let project = argo::widened_project(argo::project(blueprint).as_ref(), old_project);
    let settings = blueprint.settings.clone();
    Rendered { content: Content { components, project, settings }, held }
}

fn component(
    blueprint: &Blueprint,
    spec: &ComponentSpec,
    steers: &[&Steer],
    pins: &Pins,
) -> Option<Component> {
    let (mut chart, mut unsuspend) = (None, false);
    let mut values = spec.values.clone().unwrap_or_default();
    for steer in steers {
        let artifact = &pins.get(&steer.resource)?.artifact;
        unsuspend |= steer.role.unsuspends();
        match &steer.role {
            Role::Chart { .. } => chart = Some(artifact),
            Role::Image(image) => images::inject(&mut values, image, artifact),
        }
    }
    let chart: &Artifact = chart?;

    let remote = blueprint.remote_runtime.as_ref();
    let release = spec.release.as_ref().map(|release| match release {
        ReleaseSpec::Helm(helm) => flux::helm_release(spec, helm, chart, values, unsuspend, remote),
        ReleaseSpec::Kustomization { interval, path } => {
            flux::kustomization(&spec.key, interval, path.as_deref(), remote)
        }
        ReleaseSpec::Application(argo) => argo::application(&spec.key, argo, chart, &values),
    });
    let pin = |steer: &&Steer| Some((steer.resource.clone(), pins.get(&steer.resource)?.clone()));
    Some(Component {
        version: chart.version().to_owned(),
        source: (spec.technology == Technology::Flux)
            .then(|| flux::source(&spec.key, chart))
            .flatten(),
        release,
        suspended: !unsuspend && matches!(&spec.release, Some(ReleaseSpec::Helm(h)) if h.suspend),
        depends_on: spec.dependency_keys().collect(),
        install_after: spec.install_after.clone(),
        wave: spec.wave,
        resources: spec.lookups.iter().map(|lookup| lookup.object.target().key.clone()).collect(),
        pins: steers.iter().filter_map(pin).collect(),
        inherited: false,
    })
}

/// An object with the label by which users select the operator's releases.
fn labelled(kind: Kind, key: &Key, mut body: Value) -> Object {
    body["metadata"]["labels"] = json!({OPERATOR_CREATED_LABEL: "true"});
    Object::new(ObjectRef { kind, key: key.clone() }, body)
}

/// A body with that spec. `json!` would copy it.
fn with_spec(spec: Value) -> Value {
    Value::from_iter([("spec", spec)])
}
