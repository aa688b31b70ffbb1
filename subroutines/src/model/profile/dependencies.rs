//! The order among components: which dependencies count, cycles, and waves.

use std::collections::{BTreeMap, BTreeSet};

use super::ComponentSpec;
use crate::base::Step;
use crate::model::content::Wave;
use crate::model::node::Findings;
use crate::model::release::application::ArgoSpec;
use crate::object::{Key, Kind};

pub(super) fn settle(
    components: &mut BTreeMap<Key, ComponentSpec>,
    without_release: &BTreeSet<Key>,
    findings: &Findings,
) {
    let released: BTreeSet<Key> =
        components.values().filter(|c| c.release.is_some()).map(|c| c.key.clone()).collect();
    let known: BTreeSet<&Key> = released.iter().chain(without_release).collect();
    let namespaces: BTreeSet<&str> = known.iter().map(|key| key.namespace()).collect();
    for component in components.values_mut().filter(|component| component.is_service) {
        let namespace = component.key.namespace();
        let mut kept = component.depends_on.take().unwrap_or_default();
        // A bare name may mean an infra entry, which can be in another namespace.
        for dependency in kept.iter_mut().filter(|dep| !known.contains(&dep.key(namespace))) {
            let mut homes = namespaces.iter().copied();
            if dependency.namespace.is_none() {
                dependency.namespace =
                    homes.find(|home| known.contains(&dependency.key(home))).map(str::to_owned);
            }
        }
        // Flux would wait for ever for a release that the profile does not make.
        let never_comes = |key: &Key| without_release.contains(key) && !released.contains(key);
        kept.retain(|dependency| !never_comes(&dependency.key(namespace)));
        component.depends_on = Some(kept).filter(|kept| !kept.is_empty());
    }

    let kind_of = |component: &ComponentSpec| Some(component.release.as_ref()?.kind());
    let kinds: BTreeMap<Key, Kind> =
        components.values().filter_map(|c| Some((c.key.clone(), kind_of(c)?.kind))).collect();
    for component in components.values_mut() {
        let awaited = kind_of(component).filter(|k| k.waits_for_own_kind).map(|k| k.kind);
        let operator_must_await =
            |key: &Key| kinds.get(key).is_some_and(|kind| Some(*kind) != awaited);
        component.install_after = component.dependency_keys().filter(operator_must_await).collect();
    }

    match dependencies_first(components, &released) {
        Ok(order) => {
            assign_waves(components, &order);
            assign_rollout_waves(components, &order, findings);
        }
        Err(cycle) => {
            let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(Key::name).collect();
            let origin = cycle.first().and_then(|key| components.get(key)).map(|c| &c.origin);
            let path = origin.cloned().unwrap_or_default().join(&[Step::Key("dependsOn".into())]);
            findings.error(path, format!("is part of a cycle: {}", names.join(" -> ")));
        }
    }
}

/// The releases, each after its dependencies, or a cycle. The search keeps its own stack, as a chain may be
/// as long as the platform is large.
fn dependencies_first(
    components: &BTreeMap<Key, ComponentSpec>,
    released: &BTreeSet<Key>,
) -> Result<Vec<Key>, Vec<Key>> {
    let (mut order, mut done) = (Vec::new(), BTreeSet::new());
    for start in released {
        let mut trail = vec![start.clone()];
        while let Some(key) = trail.last() {
            let dependencies =
                components.get(key).into_iter().flat_map(ComponentSpec::dependency_keys);
            match dependencies.filter(|d| released.contains(d)).find(|d| !done.contains(d)) {
                Some(next) => match trail.iter().position(|key| *key == next) {
                    Some(begin) => return Err(trail.split_off(begin)),
                    None => trail.push(next),
                },
                None => {
                    if done.insert(key.clone()) {
                        order.push(key.clone());
                    }
                    trail.pop();
                }
            }
        }
    }
    Ok(order)
}

/// `order` has each release after its dependencies.
fn assign_waves(components: &mut BTreeMap<Key, ComponentSpec>, order: &[Key]) {
    // The sync waves of the services, and the highest wave that each release waits for or is in.
    let (mut of_services, mut highest) = (BTreeMap::new(), BTreeMap::new());
    for key in order {
        let Some(component) = components.get_mut(key) else { continue };
        let dependencies: Vec<Key> = component.dependency_keys().collect();
        let highest_of = |waves: &BTreeMap<&Key, i64>| {
            dependencies.iter().filter_map(|dependency| waves.get(dependency)).copied().max()
        };
        let (mut number, is_service) = (highest_of(&highest), component.is_service);
        if let Some(application) = component.release.as_deref_mut().and_then(ArgoSpec::of_mut) {
            let is_given = application.wave.is_some();
            let after_dependencies = highest_of(&of_services).unwrap_or(0).max(0).saturating_add(1);
            let own =
                *application.wave.get_or_insert(if is_service { after_dependencies } else { 0 });
            if is_service {
                of_services.insert(key, own);
            }
            number = number.max(Some(own));
            component.wave = number.map(|number| Wave { number, is_given });
        }
        if let Some(number) = number {
            highest.insert(key, number);
        }
    }
}

/// `order` has each release after its dependencies.
fn assign_rollout_waves(
    components: &mut BTreeMap<Key, ComponentSpec>,
    order: &[Key],
    findings: &Findings,
) {
    for key in order {
        let Some(component) = components.get(key) else { continue };
        let with_wave =
            |dependency: Key| Some((components.get(&dependency)?.rollout_wave?, dependency));
        let highest = component.dependency_keys().filter_map(with_wave).max();
        if let (Some(own), Some((wave, dependency))) = (component.rollout_wave, &highest)
            && own < *wave
        {
            let name = dependency.name();
            findings.error(
                component.origin.join(&[Step::Key("wave".into())]),
                format!("must be at least {wave}, the wave of its dependency {name}"),
            );
        }
        if let Some(component) = components.get_mut(key) {
            component.rollout_wave.get_or_insert(highest.map_or(0, |(wave, _)| wave));
        }
    }
}
