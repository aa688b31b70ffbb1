//! `OcmResourceSubroutine`: write the OCM Resources, and collect what they resolved.
//!
//! Resources are look-ups. They follow the valid input ahead of any approval.

use std::sync::Arc;

use async_trait::async_trait;
use platform_mesh_api::{ComponentState, ConditionType};

use super::Pass;
use super::subroutine::{Done, Need, Outcome, Subroutine};
use crate::apply::Halt;
use crate::cluster::{Failure, Scope};
use crate::object::{Key, Kind, Live};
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
        let delivery = pass.deliver(&wanted.collect::<Vec<_>>()).await;

        let resolutions = Resolutions::new(&blueprint, &in_reach(pass, &blueprint).await?);
        for steer in blueprint.steers.iter().chain(&resolutions.guests) {
            if let Some(why) = resolutions.unresolved.get(&steer.resource) {
                pass.find(
                    &steer.release,
                    ComponentState::Resolving,
                    &awaited(&steer.resource, why.reason()),
                );
            }
        }
        let mut unresolved: Vec<_> = resolutions.unresolved().collect();
        unresolved.sort_by_key(|(_, why)| why.is_none());
        let outcome = delivery
            .outcome(unresolved.into_iter().map(|(key, why)| Halt::waiting(awaited(key, why))));
        pass.resolutions = Some(resolutions);
        outcome
    }
}

pub(super) fn awaited(resource: &Key, why: Option<&str>) -> String {
    match why {
        Some(why) => format!("Resource {resource} is not resolved: {why}"),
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
