//! From a blueprint and what OCM resolved to sources and releases.

mod explain;
#[cfg(test)]
mod ocm_tests;
mod resolutions;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

pub use explain::{Setting, Supplier, explain};
pub(crate) use resolutions::ResolvedArtifacts;
pub use resolutions::{Resolutions, resources_to_resolve, with_own_resources};

use super::argo::project;
use super::content::{Component, Content, Supplements};
use super::flux;
use super::ocm::{Artifact, ImageFixes, Role, images};
use super::profile::{Blueprint, ComponentSpec, ResourceBinding};
use super::release::ReleaseInput;
use super::technology::Technology;
use crate::object::{DesiredObject, Key, Kind};

/// The desired state of a platform.
pub struct Rendered {
    pub content: Content,
    /// The unresolved components, which keep what they had, each with the Resources that it waits for.
    pub held: BTreeMap<Key, Vec<Key>>,
}

/// The desired state, at every version that OCM has resolved.
///
/// A component with an unresolved Resource stays on its versions of `in_force`. If those versions answer
/// another spec, the component keeps its whole entry, or is left out if it has no entry.
pub fn render(
    blueprint: &Blueprint,
    resolved: &Resolutions,
    in_force: Option<&Content>,
) -> Rendered {
    let artifacts = resolved.latest_artifacts(in_force.map(Content::artifacts).unwrap_or_default());
    render_with(blueprint, &resolved.user_bindings, &artifacts, in_force, None)
}

/// Like [`render`], on chosen versions. `earlier` is a rendering with the same components and
/// `user_bindings`. What has the same values and versions as then is not rendered again.
pub(crate) fn render_with(
    blueprint: &Blueprint,
    user_bindings: &[ResourceBinding],
    artifacts: &ResolvedArtifacts,
    in_force: Option<&Content>,
    earlier: Option<(&Blueprint, &Rendered)>,
) -> Rendered {
    let mut inputs = BTreeMap::<&Key, Vec<&ResourceBinding>>::new();
    for binding in blueprint.bindings.iter().chain(user_bindings) {
        inputs.entry(&binding.release).or_default().push(binding);
    }

    let (mut components, mut held) = (BTreeMap::<Key, Arc<Component>>::new(), BTreeMap::new());
    for (key, spec) in blueprint.components.iter() {
        let bindings = inputs.remove(key).unwrap_or_default();
        let resources = bindings.iter().map(|binding| &binding.resource);
        let awaited: Vec<Key> = resources.filter(|r| !artifacts.contains_key(r)).cloned().collect();
        let entry = if awaited.is_empty() {
            let known = earlier.and_then(|(before, rendered)| {
                let entry = rendered.content.components.get(key)?;
                let is_current = before.values_of(spec).is(blueprint.values_of(spec))
                    && !rendered.held.contains_key(key)
                    && entry.artifacts.iter().all(|(key, old)| artifacts.get(key) == Some(old));
                is_current.then(|| entry.clone())
            });
            let made = || component(blueprint, spec, &bindings, artifacts).map(Arc::new);
            known.or_else(made).map(|entry| (key.clone(), entry))
        } else {
            held.insert(key.clone(), awaited);
            in_force.and_then(|content| entry_to_keep(key, blueprint, content))
        };
        components.extend(entry);
    }
    for (key, &removal) in &blueprint.disabled {
        let entry = Component { removal, is_disabled: true, ..Component::default() };
        components.insert(key.clone(), Arc::new(entry));
    }
    let is_held = |key: &Key| held.contains_key(key) || !blueprint.components.contains_key(key);
    let mut kept =
        components.iter().filter(|(key, _)| is_held(key)).filter_map(|(_, c)| c.release.as_ref());
    let needs_old_project = kept.any(|release| release.target().kind == Kind::APPLICATION);
    let old_project = in_force
        .and_then(|content| content.project.as_ref())
        .filter(|_| needs_old_project && blueprint.tenant().is_none());
    let project = project::widened_project(app_project(blueprint).as_ref(), old_project);
    let settings = blueprint.settings.clone();
    Rendered { content: Content { components, project, settings }, held }
}

/// The entry that an unresolved component has in force. For a component that is moving to another namespace,
/// that is the entry in the old namespace, which would otherwise look removed.
fn entry_to_keep(
    key: &Key,
    blueprint: &Blueprint,
    in_force: &Content,
) -> Option<(Key, Arc<Component>)> {
    let has_left = |(old, _): &(&Key, &Arc<Component>)| {
        old.name() == key.name() && !blueprint.components.contains_key(old)
    };
    let all = &in_force.components;
    let (key, entry) = all.get_key_value(key).or_else(|| all.iter().find(has_left))?;
    Some((key.clone(), entry.clone()))
}

fn component(
    blueprint: &Blueprint,
    spec: &ComponentSpec,
    bindings: &[&ResourceBinding],
    artifacts: &ResolvedArtifacts,
) -> Option<Component> {
    let (mut chart, mut unsuspend) = (None, false);
    let (mut values, mut fixes) = (blueprint.values_of(spec).tree(), ImageFixes::default());
    for binding in bindings {
        let artifact = &artifacts.get(&binding.resource)?.artifact;
        unsuspend |= binding.role.unsuspends();
        match &binding.role {
            Role::Chart { .. } => chart = Some(artifact),
            // A Resource whose path does not fit has no artifact.
            Role::Image(image) => {
                fixes.add(&values, image, artifact);
                images::inject(&mut values, image, artifact).ok()?;
            }
        }
    }
    let chart: &Artifact = chart?;

    let is_suspended = spec.release.as_ref().is_some_and(|release| {
        let key = release.kind().rules.suspend;
        let overlaid =
            key.and_then(|key| spec.overlays.field(release.kind().kind, &format!("/spec/{key}")));
        overlaid.map_or(release.is_suspended() && !unsuspend, |value| value == true)
    });
    let release = spec.release.as_ref().map(|release| {
        let release = release.render(ReleaseInput {
            key: &spec.key,
            chart,
            values,
            depends_on: spec.controller_dependencies(),
            unsuspend,
            remote_runtime: blueprint.flags.render.remote_runtime_secret(),
        });
        blueprint.tenant().into_iter().fold(release, |release, tenant| tenant.confine(release))
    });
    let resolved = |binding: &&ResourceBinding| {
        Some((binding.resource.clone(), artifacts.get(&binding.resource)?.clone()))
    };
    let source = flux::source(&spec.key, chart).filter(|_| spec.technology == Technology::Flux);
    let source = source.map(|source| match &spec.release {
        Some(release) => release.source(source),
        None => source,
    });
    Some(Component {
        version: chart.version().to_owned(),
        source: source.map(|source| spec.overlays.applied_to(source)),
        release: release.map(|release| with_outputs(spec.overlays.applied_to(release), spec)),
        suspended: is_suspended,
        depends_on: spec.dependency_keys().collect(),
        install_after: spec.install_after.clone(),
        wave: spec.wave,
        rollout_wave: spec.rollout_wave.unwrap_or_default(),
        resources: spec.lookups.iter().map(|lookup| lookup.object.target().key.clone()).collect(),
        artifacts: bindings.iter().filter_map(resolved).collect(),
        supplements: Some(Supplements {
            chart_digest: chart
                .verified_digest()
                .filter(|_| !blueprint.pulls_by_tag())
                .map(Into::into),
            images: fixes,
        }),
        inherited: false,
        removal: spec.removal,
        never_goes_back: spec.never_goes_back,
        health_checks: spec.health_checks.clone(),
        protect: spec.protect.clone(),
        is_disabled: false,
    })
}

/// The outputs are added after the overlays, since a list in an overlay replaces the whole list.
fn with_outputs(release: DesiredObject, spec: &ComponentSpec) -> DesiredObject {
    if spec.outputs.is_empty() {
        return release;
    }
    let mut all = release.value()["spec"]["valuesFrom"].as_array().cloned().unwrap_or_default();
    all.extend(spec.outputs.iter().map(|output| output.values_reference(spec.key.namespace())));
    release.with_field("/spec", "valuesFrom", Some(all.into()))
}

fn app_project(blueprint: &Blueprint) -> Option<DesiredObject> {
    let components = blueprint.components.values();
    let applications = components.filter_map(|component| {
        let mut body = json!({"spec": {"destination": component.application()?.destination}});
        component.overlays.merge_over(Kind::APPLICATION, &mut body);
        Some((&component.key, body["spec"]["destination"].take())).filter(|(_, to)| to.is_object())
    });
    Some(project::render(blueprint.project.as_ref()?, &blueprint.release_index.home, applications))
}
