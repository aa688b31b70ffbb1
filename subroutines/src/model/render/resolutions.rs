//! What OCM has answered for one blueprint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use platform_mesh_api::PinStatus;
use serde_json::Value;

use crate::base::{Digest, Path, nearest};
use crate::go_operator;
use crate::model::ocm::{
    Need, OcmComponent, Pinned, RESOURCE_RULES, ResolvedArtifact, ResourceView, Role, Unresolved,
    pin_name, platform_version,
};
use crate::model::profile::{Blueprint, ResourceBinding, misfit_images};
use crate::object::{Comparison, DesiredObject, Key, Live, Ownership, Strictness};

/// The status must fit in one object, also with a lock of a large platform.
const MAX_PINS_IN_STATUS: usize = 500;
const MAX_UNUSED_PINS: usize = 20;

pub(crate) type ResolvedArtifacts = BTreeMap<Key, Arc<ResolvedArtifact>>;

/// The state of every Resource that is an input to a blueprint.
#[derive(Default, PartialEq)]
pub struct Resolutions {
    /// Users' own Resources that name the platform's releases.
    pub(crate) user_bindings: Vec<ResourceBinding>,
    pub(crate) artifacts: ResolvedArtifacts,
    pub(crate) unresolved: BTreeMap<Key, Unresolved>,
    /// What each unresolved Resource asks. An earlier artifact with this lookup still answers the Resource.
    lookups: BTreeMap<Key, Digest>,
    /// The Resources of each component. A component's Resources move to new versions together or not at all.
    pub(crate) by_component: BTreeMap<Key, Vec<Key>>,
    /// A pinned Resource that needs nothing from OCM is in no other field but `user_bindings`.
    pinned: BTreeMap<Key, PinnedResource>,
    /// The version of the platform's own OCM component.
    pub(crate) platform_version: Option<String>,
    /// For each OCM Component: the components whose chart comes through it.
    pub(crate) charts_from: BTreeMap<Key, Vec<Key>>,
    /// The OCM Components of the charts, as far as they are known.
    pub(crate) ocm_components: BTreeMap<Key, OcmComponent>,
}

#[derive(PartialEq)]
struct PinnedResource {
    pin: Pinned,
    component: Key,
    /// The version that OCM has resolved.
    offered: Option<String>,
}

impl Resolutions {
    /// Reads `resources`, which may include unrelated Resources. A Resource of the profile counts only if it
    /// asks what the blueprint asks.
    pub fn new(blueprint: &Blueprint, resources: &[Arc<Live>]) -> Self {
        let by_key: BTreeMap<&Key, &Live> =
            resources.iter().map(|live| (&live.key, &**live)).collect();
        let user_bindings: Vec<ResourceBinding> =
            by_key.values().filter_map(|live| blueprint.user_binding(live)).collect();

        let own = blueprint.resources().map(|desired| {
            let key = &desired.target().key;
            (key, by_key.get(key).filter(|live| asks_the_same(desired, live)))
        });
        let of_users =
            user_bindings.iter().map(|binding| (&binding.resource, by_key.get(&binding.resource)));
        let mut views: BTreeMap<&Key, Option<Arc<ResourceView>>> = own
            .chain(of_users)
            .map(|(key, live)| (key, live.map(|live| live.as_resource())))
            .collect();

        // The profile's own Resources have been checked with the input.
        let bindings = || blueprint.bindings.iter().chain(&user_bindings);
        let mut refused = BTreeMap::new();
        for release in BTreeSet::from_iter(user_bindings.iter().map(|b| &b.release)) {
            let values = blueprint.components.get(release).map(|c| blueprint.values_of(c).tree());
            let own = bindings().filter(|binding| binding.release == *release);
            refused.extend(misfit_images(&values.unwrap_or_default(), own));
        }
        let (mut found, mut needs) = (Self::default(), BTreeMap::new());
        for ResourceBinding { resource, release, need, role } in bindings() {
            match blueprint.pins.get(resource).map(|pin| Pinned::new(pin, *need)) {
                Some(Ok(pin)) if !refused.contains_key(resource) => {
                    let answer =
                        views.get(resource).and_then(|view| view.as_ref()?.answer(*need).ok());
                    let offered = answer.map(|found| found.artifact.version().to_owned());
                    let (needs_ocm, component) = (pin.needs_ocm(), release.clone());
                    found
                        .pinned
                        .insert(resource.clone(), PinnedResource { pin, component, offered });
                    if !needs_ocm {
                        views.remove(resource);
                        continue;
                    }
                }
                Some(Err(why)) => refused.extend([(resource, format!("in the pin, {why}"))]),
                _ => {}
            }
            if let (Role::Chart { .. }, Some(Some(view))) = (role, views.get(resource))
                && !found.is_pinned(resource)
            {
                let ocm_component = Key::new(resource.namespace(), &view.ocm_component);
                found.charts_from.entry(ocm_component).or_default().push(release.clone());
            }
            needs.insert(resource, *need);
            found.by_component.entry(release.clone()).or_default().push(resource.clone());
        }
        for (resource, why) in refused {
            views.remove(resource);
            found.unresolved.insert(resource.clone(), Unresolved::failed(why));
        }

        let out_of_step = out_of_step(&found.by_component, &views);
        for (&key, view) in &views {
            let need = needs.get(key).copied().unwrap_or(Need::Nothing);
            let Some(view) = view else {
                found.unresolved.insert(key.clone(), Unresolved::default());
                continue;
            };
            let answer = if out_of_step.contains(key) {
                Err(Unresolved {
                    was_resolved: true,
                    is_out_of_step: true,
                    ..Unresolved::default()
                })
            } else {
                view.answer(need)
            };
            match answer {
                Ok(_) if need == Need::Nothing => {}
                Ok(resolved) => {
                    found.artifacts.insert(key.clone(), resolved);
                }
                Err(unresolved) => {
                    found.unresolved.insert(key.clone(), unresolved);
                    found.lookups.insert(key.clone(), view.lookup(need));
                }
            }
        }
        Self { user_bindings, ..found }
    }

    /// Adds the version of the platform's own OCM `component`.
    pub fn with_platform(self, component: Option<&Live>) -> Self {
        Self { platform_version: component.and_then(platform_version), ..self }
    }

    /// Adds OCM's progress with the Components in `all` that charts come through.
    pub(crate) fn with_ocm_components(mut self, all: &[Arc<Live>]) -> Self {
        let used = all.iter().filter(|live| self.charts_from.contains_key(&live.key));
        self.ocm_components = used.map(|live| (live.key.clone(), OcmComponent::of(live))).collect();
        self
    }

    /// What is wrong with the pins that name no Resource of the platform, each with its key.
    pub fn unused_pins(&self, blueprint: &Blueprint) -> Vec<(Path, String)> {
        let is_unused = |key: &&Key| {
            !self.pinned.contains_key(key)
                && !self.unresolved.contains_key(key)
                && !blueprint.release_index.has_resource(key)
        };
        let warning = |key: &Key| {
            let own = || blueprint.bindings.iter().map(|binding| binding.resource.name());
            let of_component = blueprint.bindings.iter().find(|b| b.release.name() == key.name());
            let remedy = match of_component
                .map(|binding| binding.resource.name())
                .or_else(|| nearest(key.name(), own()))
            {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "remove the pin".into(),
            };
            let path = Path::of(["spec", "pins", &pin_name(key, &blueprint.release_index.home)]);
            (path, format!("names no Resource of the platform, and is ignored; {remedy}"))
        };
        blueprint.pins.keys().filter(is_unused).take(MAX_UNUSED_PINS).map(warning).collect()
    }

    /// The pins as the status of a PlatformMesh in the namespace `home` lists them.
    pub(crate) fn pin_statuses(&self, home: &str) -> Vec<PinStatus> {
        let status = |(resource, pinned): (&Key, &PinnedResource)| PinStatus {
            resource: pin_name(resource, home),
            component: pinned.component.to_string(),
            version: pinned.pin.version().to_owned(),
            offered: pinned.offered.clone().unwrap_or_default(),
        };
        let mut all = Vec::from_iter(self.pinned.iter().map(status));
        all.sort_by_key(|pin| pin.offered.is_empty() || pin.offered == pin.version);
        all.truncate(MAX_PINS_IN_STATUS);
        all
    }

    pub(crate) fn is_pinned(&self, resource: &Key) -> bool {
        self.pinned.contains_key(resource)
    }

    /// Makes a component wait for this Resource although it is pinned.
    pub(crate) fn withhold(&mut self, resource: &Key) {
        self.pinned.remove(resource);
    }

    /// Each Resource that is not resolved, with OCM's reason if it has failed.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, Option<&str>)> {
        self.unresolved.iter().map(|(key, u)| (key, u.cause.as_deref().filter(|_| u.has_failed)))
    }

    /// The artifacts of the components whose Resources are all resolved, one list for each.
    pub(crate) fn complete(&self) -> impl Iterator<Item = Vec<(&Key, &Arc<ResolvedArtifact>)>> {
        let artifacts_of = |resources: &Vec<Key>| {
            resources.iter().map(|resource| self.artifacts.get_key_value(resource)).collect()
        };
        self.by_component.values().filter_map(artifacts_of)
    }

    /// The artifacts to render with, if every version that is resolved is accepted at once, on top of `taken`.
    pub(crate) fn latest_artifacts(&self, mut taken: ResolvedArtifacts) -> ResolvedArtifacts {
        taken.extend(
            self.complete().flatten().map(|(key, resolved)| (key.clone(), resolved.clone())),
        );
        self.usable(&taken)
    }

    /// The artifacts to render with, if `taken` are the accepted artifacts.
    ///
    /// A component stays on the accepted artifacts for as long as its Resources ask the same. If a Resource
    /// asks something new, the component lacks an artifact and so keeps its entry of the revision in force.
    pub(crate) fn usable(&self, taken: &ResolvedArtifacts) -> ResolvedArtifacts {
        let current = |resource: &Key| {
            let offered = self.artifacts.get(resource).map(|resolved| &resolved.lookup);
            let lookup = offered.or_else(|| self.lookups.get(resource))?;
            taken.get(resource).filter(|resolved| resolved.lookup == *lookup)
        };
        let mut usable = ResolvedArtifacts::new();
        for resources in self.by_component.values() {
            let is_whole = resources.iter().all(|resource| current(resource).is_some());
            // The component cannot be rendered. Omitting only the unresolved Resources names the cause.
            let is_held = !is_whole && resources.iter().any(|r| self.unresolved.contains_key(r));
            for resource in resources {
                let resolved =
                    if is_held { self.artifacts.get(resource) } else { current(resource) };
                if let Some(resolved) = resolved {
                    usable.insert(resource.clone(), resolved.clone());
                }
            }
        }
        for (resource, PinnedResource { pin, .. }) in &self.pinned {
            let replaced = pin.replace(usable.get(resource).map(Arc::as_ref));
            usable.extend(replaced.map(|pinned| (resource.clone(), Arc::new(pinned))));
        }
        usable
    }
}

/// The `live` Resources after a user's own Resources among the `asked` are applied. A Resource that is new or asks
/// for something else has no status yet.
pub fn with_own_resources(
    blueprint: &Blueprint,
    mut live: Vec<Arc<Live>>,
    asked: impl Iterator<Item = Value>,
) -> Vec<Arc<Live>> {
    for mut resource in asked {
        let Some(own) =
            Live::from_value(&resource).ok().filter(|it| blueprint.user_binding(it).is_some())
        else {
            continue;
        };
        let namesake = live.iter().position(|it| it.key == own.key).map(|index| live.remove(index));
        let found: Value = namesake.and_then(|it| it.decode().ok()).unwrap_or_default();
        if !found.is_null() && has_spec_of(&found, &resource) {
            resource["metadata"]["generation"] = found["metadata"]["generation"].clone();
            (resource["spec"], resource["status"]) =
                (found["spec"].clone(), found["status"].clone());
        }
        live.extend(Live::from_value(&resource).map(Arc::new));
    }
    live
}

/// The Resources from which the platform will take versions once the `blueprint` is applied, each with whether it is
/// among the `live` Resources already.
pub fn resources_to_resolve(blueprint: &Blueprint, live: &[Arc<Live>]) -> Vec<(Value, bool)> {
    let by_key = BTreeMap::from_iter(live.iter().map(|live| (&live.key, live)));
    let needed = blueprint.bindings.iter().filter(|binding| !blueprint.can_do_without_ocm(binding));
    let needed = BTreeSet::from_iter(needed.map(|binding| &binding.resource));
    let own = blueprint.resources().filter(|desired| needed.contains(&desired.target().key)).map(
        |desired| {
            let same =
                by_key.get(&desired.target().key).filter(|live| asks_the_same(desired, live));
            same.and_then(|live| live.decode().ok())
                .map_or_else(|| (desired.value(), false), |live| (live, true))
        },
    );
    let is_needed = |live: &&Arc<Live>| {
        blueprint.user_binding(live).is_some_and(|it| !blueprint.can_do_without_ocm(&it))
    };
    own.chain(
        live.iter()
            .filter(is_needed)
            .filter_map(|live| Some((live.decode().ok()?, live.generation > 0))),
    )
    .collect()
}

/// The Resources that disagree with another of their component about an OCM component's version.
fn out_of_step(
    by_component: &BTreeMap<Key, Vec<Key>>,
    views: &BTreeMap<&Key, Option<Arc<ResourceView>>>,
) -> BTreeSet<Key> {
    let view = |resource: &Key| views.get(resource)?.as_deref();
    let mut found = BTreeSet::new();
    for resources in by_component.values().filter(|resources| resources.len() > 1) {
        let all: Vec<&ResourceView> = resources.iter().filter_map(view).collect();
        let disagrees = |resource: &&Key| {
            view(resource).is_some_and(|own| all.iter().any(|other| own.is_out_of_step_with(other)))
        };
        found.extend(resources.iter().filter(disagrees).cloned());
    }
    found
}

fn asks_the_same(desired: &DesiredObject, live: &Live) -> bool {
    let with_certificate = go_operator::keep_signing_config(desired, live);
    let desired = with_certificate.as_ref().unwrap_or(desired);
    live.satisfies(desired.digest())
        || live.decode().is_ok_and(|live: Value| has_spec_of(&live, &desired.value()))
}

fn has_spec_of(live: &Value, desired: &Value) -> bool {
    let comparison = Comparison::new(&RESOURCE_RULES, Strictness::AllowDefaults);
    comparison.differences(&desired["spec"], &live["spec"], &Ownership::default()).is_empty()
}
