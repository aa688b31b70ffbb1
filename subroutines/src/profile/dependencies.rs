//! The order among components: which dependencies count, cycles, and Argo CD's sync waves.

use std::collections::{BTreeMap, BTreeSet};

use super::problem::Findings;
use super::{ComponentSpec, ReleaseSpec};
use crate::object::Key;
use crate::path::Step;

pub(super) fn settle(
    components: &mut BTreeMap<Key, ComponentSpec>,
    without_release: &BTreeSet<Key>,
    findings: &Findings,
) {
    let released: BTreeSet<Key> =
        components.values().filter(|c| c.release.is_some()).map(|c| c.key.clone()).collect();
    for component in components.values_mut().filter(|component| component.is_service()) {
        // Flux would wait for ever for a release that the profile does not make.
        let namespace = component.key.namespace();
        let never_comes = |key: &Key| without_release.contains(key) && !released.contains(key);
        let mut kept = component.depends_on.take().unwrap_or_default();
        kept.retain(|dependency| !never_comes(&dependency.key(namespace)));
        component.depends_on = Some(kept).filter(|kept| !kept.is_empty());
    }

    match dependencies_first(components, &released) {
        Ok(order) => order.iter().for_each(|key| assign_wave(components, key)),
        Err(cycle) => {
            let names: Vec<&str> = cycle.iter().chain(cycle.first()).map(Key::name).collect();
            let origin = cycle.first().and_then(|key| components.get(key)).map(|c| &c.origin);
            let path = origin.cloned().unwrap_or_default().join(&[Step::Key("dependsOn".into())]);
            findings.error(path, format!("is part of a cycle: {}", names.join(" -> ")));
        }
    }
}

/// The releases with each one after its dependencies, or a cycle. It keeps its own stack, as a
/// chain may be as long as the platform is large.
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
                None => order.extend(trail.pop().filter(|key| done.insert(key.clone()))),
            }
        }
    }
    Ok(order)
}

fn assign_wave(components: &mut BTreeMap<Key, ComponentSpec>, key: &Key) {
    let service_wave = |key: Key| match components.get(&key).filter(|c| c.is_service())?.release {
        Some(ReleaseSpec::Application(ref application)) => application.wave,
        _ => None,
    };
    let dependencies = components.get(key).into_iter().flat_map(ComponentSpec::dependency_keys);
    let highest = dependencies.filter_map(service_wave).fold(0, i64::max);
    if let Some(ReleaseSpec::Application(application)) =
        components.get_mut(key).and_then(|component| component.release.as_mut())
    {
        application.wave.get_or_insert(highest.saturating_add(1));
    }
}
