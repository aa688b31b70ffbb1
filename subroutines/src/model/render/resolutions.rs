//! What OCM has answered for one blueprint.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::digest::Digest;
use crate::model::content::Content;
use crate::model::ocm::{Need, Pin, RESOURCE_RULES, ResourceView, Unresolved};
use crate::model::profile::{Blueprint, ResourceBinding};
use crate::object::{Comparison, DesiredObject, Key, Live, Ownership, Strictness};

pub(crate) type Pins = BTreeMap<Key, Arc<Pin>>;

/// The state of every Resource that is an input to a blueprint.
#[derive(Default, PartialEq)]
pub struct Resolutions {
    /// Users' own Resources that name the platform's releases.
    pub(crate) user_bindings: Vec<ResourceBinding>,
    pub(crate) pins: Pins,
    pub(crate) unresolved: BTreeMap<Key, Unresolved>,
    /// What each unresolved Resource asks. An earlier pin with this lookup still answers it.
    lookups: BTreeMap<Key, Digest>,
    /// The Resources of each component. They move to new versions together or not at all.
    pub(crate) by_component: BTreeMap<Key, Vec<Key>>,
}

impl Resolutions {
    /// Reads `resources`, which may include unrelated ones. A Resource of the profile counts only
    /// if it asks what the blueprint asks.
    pub fn new(blueprint: &Blueprint, resources: &[Arc<Live>]) -> Self {
        let by_key: BTreeMap<&Key, &Live> =
            resources.iter().map(|live| (&live.key, &**live)).collect();
        let user_bindings: Vec<ResourceBinding> =
            by_key.values().filter_map(|live| blueprint.user_binding(live)).collect();

        let mut found = Self::default();
        let mut needs = BTreeMap::new();
        for binding in blueprint.bindings.iter().chain(&user_bindings) {
            needs.insert(&binding.resource, binding.need);
            let siblings = found.by_component.entry(binding.release.clone()).or_default();
            siblings.push(binding.resource.clone());
        }
        let own = blueprint.resources().map(|desired| {
            let key = &desired.target().key;
            (key, by_key.get(key).filter(|live| asks_the_same(desired, live)))
        });
        let of_users =
            user_bindings.iter().map(|binding| (&binding.resource, by_key.get(&binding.resource)));
        let views: BTreeMap<&Key, Option<Arc<ResourceView>>> =
            own.chain(of_users).map(|(key, live)| (key, live.map(|it| it.as_resource()))).collect();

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
                Ok(pin) => {
                    found.pins.insert(key.clone(), pin);
                }
                Err(unresolved) => {
                    found.unresolved.insert(key.clone(), unresolved);
                    found.lookups.insert(key.clone(), view.lookup(need));
                }
            }
        }
        Self { user_bindings, ..found }
    }

    /// Each Resource that is not resolved, with OCM's reason if it has failed.
    pub fn unresolved(&self) -> impl Iterator<Item = (&Key, Option<&str>)> {
        self.unresolved.iter().map(|(key, it)| (key, it.cause.as_deref().filter(|_| it.has_failed)))
    }

    /// The pins of the components whose Resources are all resolved, one list for each.
    pub(crate) fn complete(&self) -> impl Iterator<Item = Vec<(&Key, &Arc<Pin>)>> {
        let pins_of = |resources: &Vec<Key>| {
            resources.iter().map(|resource| self.pins.get_key_value(resource)).collect()
        };
        self.by_component.values().filter_map(pins_of)
    }

    /// The pins to render with, if every version that is resolved is taken in at once.
    pub(crate) fn latest_pins(&self, in_force: Option<&Content>) -> Pins {
        let mut taken = in_force.map(Content::pins).unwrap_or_default();
        taken.extend(self.complete().flatten().map(|(key, pin)| (key.clone(), pin.clone())));
        self.usable(&taken)
    }

    /// The pins to render with, if `taken` are those that have been taken in.
    ///
    /// A component stays on what was taken, for as long as its Resources ask the same. If one asks
    /// something new, it lacks a pin and so keeps its entry of the revision in force.
    pub(crate) fn usable(&self, taken: &Pins) -> Pins {
        let current = |resource: &Key| {
            let offered = self.pins.get(resource).map(|pin| &pin.lookup);
            let lookup = offered.or_else(|| self.lookups.get(resource))?;
            taken.get(resource).filter(|pin| pin.lookup == *lookup)
        };
        let mut usable = Pins::new();
        for resources in self.by_component.values() {
            let is_whole = resources.iter().all(|resource| current(resource).is_some());
            // It cannot be rendered either way. Lacking just the unresolved ones names the cause.
            let is_held = !is_whole && resources.iter().any(|it| self.unresolved.contains_key(it));
            for resource in resources {
                let pin = if is_held { self.pins.get(resource) } else { current(resource) };
                if let Some(pin) = pin {
                    usable.insert(resource.clone(), pin.clone());
                }
            }
        }
        usable
    }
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
            view(resource).is_some_and(|own| all.iter().any(|it| own.is_out_of_step_with(it)))
        };
        found.extend(resources.iter().filter(disagrees).cloned());
    }
    found
}

fn asks_the_same(desired: &DesiredObject, live: &Live) -> bool {
    live.satisfies(desired.digest())
        || live.decode().is_ok_and(|live: serde_json::Value| {
            let desired = desired.value();
            let comparison = Comparison::new(&RESOURCE_RULES, Strictness::AllowDefaults);
            comparison
                .differences(&desired["spec"], &live["spec"], &Ownership::default())
                .is_empty()
        })
}
