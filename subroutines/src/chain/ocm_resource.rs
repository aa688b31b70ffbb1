//! `OcmResourceSubroutine`: write the OCM Resources, and collect what they resolved.
//!
//! Resources are look-ups. They follow the valid input ahead of any approval.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use platform_mesh_api::{ComponentState, ConditionType};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::cluster::{Failure, Scope};
use crate::object::{Key, Kind, Live};
use crate::ocm::Unresolved;
use crate::profile::Blueprint;
use crate::render::Resolutions;

pub(super) struct OcmResource;

#[async_trait]
impl Subroutine for OcmResource {
    fn condition(&self) -> ConditionType {
        ConditionType::OcmResource
    }

    fn needs(&self) -> &'static [Need] {
        &[Need::Condition(ConditionType::Profile)]
    }

    async fn run(&self, pass: &mut Pass<'_>) -> Outcome {
        let Some(blueprint) = pass.blueprint.clone() else { return Ok(Done::default()) };
        let components = blueprint.components.values();
        let wanted =
            components.flat_map(|c| c.lookups.iter().map(|lookup| (Some(&c.key), &lookup.object)));
        let mut delivery = pass.deliver(&wanted.collect::<Vec<_>>()).await;

        let resources = in_reach(pass, &blueprint).await?;
        let mut resolutions = Resolutions::new(&blueprint, &resources);
        let generations: HashMap<&Key, i64> =
            resources.iter().map(|live| (&live.key, live.generation)).collect();
        let generation_of = |key: &Key| generations.get(key).copied().unwrap_or_default();
        let failures = &mut pass.memory.ocm_failures;
        if let Some(time) =
            failures.steady(&mut resolutions.unresolved, generation_of, Instant::now())
        {
            pass.wake_at(time);
        }

        // OCM checks every Resource again after a restart, and after a poll of the Component
        // that failed. What runs is no less ready for that.
        let (rechecked, mut open): (Vec<_>, Vec<_>) =
            resolutions.unresolved.iter().partition(|(_, it)| it.was_resolved && !it.has_failed);
        let causes: BTreeSet<_> =
            rechecked.iter().filter_map(|(_, it)| it.cause.as_ref()).collect();
        delivery
            .notes
            .extend(causes.iter().map(|cause| format!("no new versions arrive: {cause}")));

        open.sort_by_key(|(_, it)| !it.has_failed);
        let components: HashMap<&Key, &Key> = blueprint
            .steers
            .iter()
            .chain(&resolutions.guests)
            .map(|it| (&it.resource, &it.release))
            .collect();
        let mut waits = Vec::new();
        for (resource, unresolved) in open {
            let message = awaited(resource, unresolved);
            if let Some(component) = components.get(resource) {
                pass.find(component, ComponentState::Resolving, &message);
            }
            waits.push(Halt::waiting(message));
        }
        pass.resolutions = Some(resolutions);
        delivery.outcome(waits)
    }
}

fn awaited(resource: &Key, unresolved: &Unresolved) -> String {
    match &unresolved.cause {
        Some(cause) if unresolved.has_failed => {
            format!("Resource {resource} is not resolved: {cause}")
        }
        Some(cause) => format!("waiting for OCM to resolve Resource {resource}: {cause}"),
        None => format!("waiting for OCM to resolve Resource {resource}"),
    }
}

/// The profile's Resources, and those of users that may steer its releases.
async fn in_reach(pass: &Pass<'_>, blueprint: &Blueprint) -> Result<Vec<Arc<Live>>, Failure> {
    let context = pass.context;
    let namespaces = match context.settings.allow_cross_namespace_resources {
        true => vec![None],
        false => blueprint.directory.near_namespaces().into_iter().map(Some).collect(),
    };
    let mut found = Vec::new();
    for namespace in namespaces {
        found.extend(
            pass.applier
                .reader
                .list(&context.runtime, Scope::all(Kind::RESOURCE), namespace)
                .await?,
        );
    }
    found.retain(|live| context.handles(live) || blueprint.directory.has_resource(&live.key));
    Ok(found)
}
