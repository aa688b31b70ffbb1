//! `OcmResourceSubroutine`: writes the OCM Resources, and collects what they resolved.
//!
//! Resources only look versions up, so they follow the valid input ahead of any approval.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use platform_mesh_api::ComponentState;

use crate::controllers::platform_mesh::delivery::Delivery;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::ocm_inputs::{OcmInputs, candidates, ocm_components};
use crate::controllers::platform_mesh::owners::{history, owner_of};
use crate::go_operator;
use crate::model::ocm::{Failures, Unresolved};
use crate::model::owner::is_dropped_resource;
use crate::model::profile::{Blueprint, Lookup};
use crate::model::render::Resolutions;
use crate::object::{DesiredObject, Key, Kind, Live};
use crate::runtime::Blocked;
use crate::runtime::chain::{Done, Finished};
use crate::runtime::cluster::{Failure, Fault};

#[derive(Default)]
pub(crate) struct OcmMemory {
    failures: Failures,
    /// The latest run, if it had nothing to write, to wait for or to say.
    settled: Option<(OcmInputs, Arc<Resolutions>)>,
}

/// Gives the resolutions, unless the Resources cannot be read.
pub(crate) async fn run(
    env: &Env<'_>,
    blueprint: &Blueprint,
    OcmMemory { failures, settled }: &mut OcmMemory,
) -> Finished<Option<Arc<Resolutions>>> {
    let inputs = OcmInputs::read(env, blueprint).await;
    settled.take_if(|(known, _)| inputs.as_ref() != Some(known));
    if let Some((_, resolutions)) = settled {
        env.applier.count_unchanged(Kind::RESOURCE, blueprint.resources().count());
        return Finished { output: Some(resolutions.clone()), outcome: Ok(Done::default()) };
    }
    let Finished { output, outcome } = write_and_collect(env, blueprint, failures).await;
    let output = output.map(Arc::new);
    if let Some((inputs, resolutions)) = inputs.zip(output.as_ref())
        && outcome.as_ref().is_ok_and(|it| it.0.is_empty())
        && resolutions.unresolved.is_empty()
        && inputs.are_all_that_counts(blueprint)
        // Otherwise it may have seen some Resources before a change, and some after.
        && OcmInputs::read(env, blueprint).await.as_ref() == Some(&inputs)
    {
        *settled = Some((inputs, resolutions.clone()));
    }
    Finished { output, outcome }
}

async fn write_and_collect(
    env: &Env<'_>,
    blueprint: &Blueprint,
    failures: &mut Failures,
) -> Finished<Option<Resolutions>> {
    let (mut delivery, contested) = write_resources(env, blueprint).await;
    let (resources, ocm_components) =
        futures::join!(list_resources(env, blueprint), ocm_components(env, blueprint));
    let mut resources = match resources {
        Ok(resources) => resources,
        Err(Failure { fault: Fault::NotInstalled, .. }) if blueprint.ocm_component().is_none() => {
            Vec::new()
        }
        Err(failure) => return Finished { output: None, outcome: Err(failure.into()) },
    };
    // Its answer or its pin would bring it into a revision, which would make it ours.
    resources.retain(|live| !contested.contains(&live.key));
    let platform = ocm_components.iter().find(|live| Some(&live.key) == blueprint.ocm_component());
    let mut resolutions = Resolutions::new(blueprint, &resources)
        .with_platform(platform.map(Arc::as_ref))
        .with_ocm_components(&ocm_components);
    let unused = resolutions.unused_pins(blueprint);
    delivery.notes.extend(unused.into_iter().map(|(path, why)| format!("{path}: {why}")));
    for resource in contested {
        resolutions.withhold(resource);
    }
    let generations: HashMap<&Key, i64> =
        resources.iter().map(|live| (&live.key, live.generation)).collect();
    let generation_of = |key: &Key| generations.get(key).copied().unwrap_or_default();
    if let Some(time) = failures.steady(&mut resolutions.unresolved, generation_of, Instant::now())
    {
        env.wake_at(time);
    }

    let bindings = blueprint.bindings.iter().chain(&resolutions.user_bindings);
    let components: HashMap<&Key, &Key> = bindings.map(|it| (&it.resource, &it.release)).collect();
    let mut waits = Vec::new();
    for (resource, message) in awaited(&resolutions.unresolved) {
        if let Some(component) = components.get(resource) {
            env.components.report(component, ComponentState::Resolving, &message);
        }
        waits.push(Blocked::waiting(message));
    }
    delivery.notes.extend(warnings(&resolutions.unresolved));
    Finished { outcome: delivery.outcome(waits), output: Some(resolutions) }
}

/// Also returns those that are someone else's.
async fn write_resources<'a>(
    env: &Env<'_>,
    blueprint: &'a Blueprint,
) -> (Delivery, BTreeSet<&'a Key>) {
    let pinned = blueprint.bindings.iter().filter(|it| blueprint.can_do_without_ocm(it));
    let pinned: BTreeSet<&Key> = pinned.map(|it| &it.resource).collect();
    let (mut delivery, mut contested) = (Delivery::default(), BTreeSet::new());
    let (mut needed, mut optional) = (Vec::new(), Vec::new());
    for component in blueprint.components.values() {
        for Lookup { object, .. } in &component.lookups {
            let key = &object.target().key;
            match to_write(env, object).await {
                Ok(object) if pinned.contains(key) => optional.push(object),
                Ok(object) => needed.push((&component.key, object)),
                Err(blocked) => {
                    contested.insert(key);
                    delivery.block(env, &component.key, blocked);
                }
            }
        }
    }
    delivery.apply(env, &Vec::from_iter(needed.iter().map(|(key, it)| (*key, &**it)))).await;
    // These only tell what OCM would offer.
    let optional = Vec::from_iter(optional.iter().map(|it| &**it));
    let written = env.applier.apply_all(&env.context.runtime, &optional).await;
    if let Some(blocked) = written.into_iter().find_map(Result::err) {
        delivery
            .notes
            .push(format!("what OCM offers for the pins is not known: {}", blocked.message));
    }
    (delivery, contested)
}

/// What to write for a Resource, if it is ours. One that already asks what the profile asks is not
/// written, so it need not be.
async fn to_write<'a>(
    env: &Env<'_>,
    desired: &'a DesiredObject,
) -> Result<Cow<'a, DesiredObject>, Blocked> {
    let target = desired.target();
    // Writing a Resource that cannot be read gives the error.
    let Ok(Some(live)) = env.get(target).await else { return Ok(Cow::Borrowed(desired)) };
    let desired =
        go_operator::keep_signing_config(desired, &live).map_or(Cow::Borrowed(desired), Cow::Owned);
    if live.has_manager(env.applier.manager())
        || !env.applier.differs(&env.context.runtime, &desired).await?
    {
        return Ok(desired);
    }
    match owner_of(env, target.kind, &live).await?.objection(target) {
        Some(objection) => Err(env.applier.conflict(objection)),
        None => Ok(desired),
    }
}

/// The profile's Resources, and those of users that may set versions of its releases.
async fn list_resources(env: &Env<'_>, blueprint: &Blueprint) -> Result<Vec<Arc<Live>>, Failure> {
    let mut found = candidates(env, blueprint).await?;
    if found.iter().any(|live| blueprint.user_binding(live).is_some()) {
        let history = history(env, env.key()).await?;
        found.retain(|live| !is_dropped_resource(live, blueprint, &history));
    }
    Ok(found)
}

/// OCM checks every Resource again after a restart, and after a poll of the Component that failed.
/// What runs is no less ready for that.
fn is_rechecked(unresolved: &Unresolved) -> bool {
    unresolved.was_resolved && !unresolved.has_failed
}

/// The Resources that the condition waits for, failures first, each with its message.
fn awaited(unresolved: &BTreeMap<Key, Unresolved>) -> Vec<(&Key, String)> {
    let mut open: Vec<_> = unresolved.iter().filter(|(_, it)| !is_rechecked(it)).collect();
    open.sort_by_key(|(_, it)| !it.has_failed);
    let message = |resource: &Key, it: &Unresolved| match &it.cause {
        Some(cause) if it.has_failed => format!("Resource {resource} is not resolved: {cause}"),
        Some(cause) => format!("waiting for OCM to resolve Resource {resource}: {cause}"),
        None => format!("waiting for OCM to resolve Resource {resource}"),
    };
    open.into_iter().map(|(resource, it)| (resource, message(resource, it))).collect()
}

fn warnings(unresolved: &BTreeMap<Key, Unresolved>) -> Vec<String> {
    let rechecked = unresolved.values().filter(|it| is_rechecked(it));
    let causes: BTreeSet<&String> = rechecked.filter_map(|it| it.cause.as_ref()).collect();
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
            awaited(&unresolved).into_iter().map(|(_, message)| message).collect::<Vec<_>>(),
            [
                "Resource ns/d is not resolved: not found",
                "waiting for OCM to resolve Resource ns/a"
            ]
        );
        assert_eq!(warnings(&unresolved), ["no new versions arrive: registry down"]);
    }
}
