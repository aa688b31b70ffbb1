//! `OcmResourceSubroutine`: writes the OCM Resources, and collects what they resolved.
//!
//! Resources only resolve versions, so they follow the valid input ahead of any approval.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::ComponentState;

use super::ocm_inputs::OcmInputs;
use super::profile::ProfileOutput;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::env::Env;
use crate::delivery::{WriteState, outcome_of};
use crate::model::ocm::{Failures, Unresolved};
use crate::model::profile::{Blueprint, Lookup};
use crate::model::render::Resolutions;
use crate::object::{Key, Kind};
use crate::runtime::cluster::{Failure, Fault};
use crate::runtime::{Blocked, Done, Finished};

#[derive(Default)]
pub(crate) struct OcmMemory {
    failures: Failures,
    /// The latest run, if it had nothing to write, to wait for or to say.
    settled: Option<(OcmInputs, Arc<Resolutions>)>,
}

pub(crate) struct Resolved {
    pub resolutions: Arc<Resolutions>,
    pub states: ComponentStates,
}

pub(crate) async fn run(
    env: &Env<'_>,
    input: &ProfileOutput,
    OcmMemory { failures, settled }: &mut OcmMemory,
) -> Result<Finished<Resolved>, Blocked> {
    let blueprint = input.blueprint.as_ref()?;
    let inputs = OcmInputs::read(env, blueprint).await;
    settled.take_if(|(known, _)| inputs.as_ref() != Some(known));
    if let Some((_, resolutions)) = settled {
        env.applier.count_unchanged(Kind::RESOURCE, blueprint.resources().count());
        return Ok(Finished::done(Resolved {
            resolutions: resolutions.clone(),
            states: ComponentStates::default(),
        }));
    }
    let finished = write_and_collect(env, blueprint, failures).await?;
    let resolutions = &finished.output.resolutions;
    if let Some(inputs) = inputs
        && finished.outcome == Ok(Done::default())
        && resolutions.unresolved.is_empty()
        && inputs.has_no_user_resource(blueprint)
        // Otherwise the run may have seen some Resources before a change, and some after.
        && OcmInputs::read(env, blueprint).await.as_ref() == Some(&inputs)
    {
        *settled = Some((inputs, resolutions.clone()));
    }
    Ok(finished)
}

async fn write_and_collect(
    env: &Env<'_>,
    blueprint: &Blueprint,
    failures: &mut Failures,
) -> Result<Finished<Resolved>, Blocked> {
    let (mut writes, contested) = write_resources(env, blueprint).await;
    let resources = match env.survey().resources(blueprint).await {
        Err(Failure { fault: Fault::NotInstalled, .. }) if blueprint.ocm_component().is_none() => {
            Vec::new()
        }
        listed => listed?,
    };
    let mut resolutions = env.survey().resolutions(blueprint, &resources, &contested).await;
    let generations: HashMap<&Key, i64> =
        resources.iter().map(|live| (&live.key, live.generation)).collect();
    let generation_of = |key: &Key| generations.get(key).copied().unwrap_or_default();
    if let Some(time) = failures.steady(&mut resolutions.unresolved, generation_of, Instant::now())
    {
        env.wake_at(time);
    }

    let mut states = ComponentStates::default();
    for (component, write) in
        writes.iter().filter_map(|(component, write)| Some(((*component)?, write)))
    {
        states.report_write(component, write);
    }
    let bindings = blueprint.bindings.iter().chain(&resolutions.user_bindings);
    let components: HashMap<&Key, &Key> =
        bindings.map(|binding| (&binding.resource, &binding.release)).collect();
    for (resource, blocked) in awaited(&resolutions.unresolved) {
        if let Some(component) = components.get(resource) {
            states.report(component, ComponentState::Resolving, &blocked.message);
        }
        writes.push((None, WriteState::Blocked(blocked)));
    }
    let unused =
        resolutions.unused_pins(blueprint).into_iter().map(|(path, why)| format!("{path}: {why}"));
    writes.extend(
        unused
            .chain(warnings(&resolutions.unresolved))
            .map(|note| (None, WriteState::LeftAlone(note))),
    );
    let outcome = outcome_of(writes.iter().map(|(_, write)| write));
    Ok(Finished { output: Resolved { resolutions: resolutions.into(), states }, outcome })
}

/// Returns each write's result with the component that depends on it, and the Resources that others own.
async fn write_resources<'a>(
    env: &Env<'_>,
    blueprint: &'a Blueprint,
) -> (Vec<(Option<&'a Key>, WriteState)>, BTreeSet<&'a Key>) {
    let pinned = blueprint.bindings.iter().filter(|binding| blueprint.can_do_without_ocm(binding));
    let pinned: BTreeSet<&Key> = pinned.map(|binding| &binding.resource).collect();
    let (mut writes, mut contested, mut due) = (Vec::new(), BTreeSet::new(), Vec::new());
    for component in blueprint.components.values() {
        for Lookup { object, .. } in &component.lookups {
            match env.survey().resource_to_write(object).await {
                Ok(resource) => due.push((&component.key, resource)),
                Err(blocked) => {
                    contested.insert(&object.target().key);
                    writes.push((Some(&component.key), WriteState::Blocked(blocked)));
                }
            }
        }
    }
    let resources = Vec::from_iter(due.iter().map(|(_, resource)| &**resource));
    let results = env.applier.apply_all(&env.context.runtime, &resources).await;
    let mut offers_unknown = None;
    for ((component, resource), result) in due.iter().zip(results) {
        // A pinned Resource only tells what OCM would offer.
        if pinned.contains(&resource.target().key) {
            offers_unknown = offers_unknown.or(result.err());
        } else {
            writes.push((Some(*component), result.into()));
        }
    }
    let note = |blocked: Blocked| {
        format!("what OCM offers for the pins is not known: {}", blocked.message)
    };
    writes.extend(offers_unknown.map(|blocked| (None, WriteState::LeftAlone(note(blocked)))));
    (writes, contested)
}

/// OCM checks every Resource again after a restart, and after a failed poll of the Component. Such a check
/// does not make the running releases less ready.
fn is_rechecked(unresolved: &Unresolved) -> bool {
    unresolved.was_resolved && !unresolved.has_failed
}

/// The Resources that the condition waits for, each with the cause.
fn awaited(unresolved: &BTreeMap<Key, Unresolved>) -> Vec<(&Key, Blocked)> {
    let mut open: Vec<_> = unresolved.iter().filter(|(_, state)| !is_rechecked(state)).collect();
    open.sort_by_key(|(_, state)| !state.has_failed);
    let cause = |resource: &Key, state: &Unresolved| match &state.cause {
        Some(cause) if state.has_failed => {
            Blocked::failed(format!("Resource {resource} is not resolved: {cause}"))
        }
        Some(cause) => {
            Blocked::waiting(format!("waiting for OCM to resolve Resource {resource}: {cause}"))
        }
        None => Blocked::waiting(format!("waiting for OCM to resolve Resource {resource}")),
    };
    open.into_iter().map(|(resource, state)| (resource, cause(resource, state))).collect()
}

fn warnings(unresolved: &BTreeMap<Key, Unresolved>) -> Vec<String> {
    let rechecked = unresolved.values().filter(|state| is_rechecked(state));
    let causes: BTreeSet<&String> = rechecked.filter_map(|state| state.cause.as_ref()).collect();
    causes.into_iter().map(|cause| format!("no new versions arrive: {cause}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_are_named_first_and_a_recheck_is_only_a_warning() {
        let entry = |name, was_resolved, has_failed, cause: Option<&str>| {
            let cause = cause.map(String::from);
            (
                Key::new("ns", name),
                Unresolved { was_resolved, has_failed, cause, ..Default::default() },
            )
        };
        let unresolved = BTreeMap::from([
            entry("a", false, false, None),
            entry("b", true, false, Some("registry down")),
            entry("c", true, false, Some("registry down")),
            entry("d", true, true, Some("not found")),
        ]);
        assert_eq!(
            awaited(&unresolved).into_iter().map(|(_, cause)| cause.message).collect::<Vec<_>>(),
            [
                "Resource ns/d is not resolved: not found",
                "waiting for OCM to resolve Resource ns/a"
            ]
        );
        assert_eq!(warnings(&unresolved), ["no new versions arrive: registry down"]);
    }
}
