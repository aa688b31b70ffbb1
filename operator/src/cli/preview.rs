//! Collects an input from files and a cluster, and asks the model what the operator makes of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use platform_mesh_api::{ConditionType, PlatformMeshStatus};
use platform_mesh_subroutines::go_operator;
use platform_mesh_subroutines::model::profile::Blueprint;
use platform_mesh_subroutines::model::propose::{
    Gate, ProposalInput, RenderCache, ResolvedInput, propose,
};
use platform_mesh_subroutines::model::render::Resolutions;
use platform_mesh_subroutines::model::revision::Plan;
use platform_mesh_subroutines::object::{Key, Kind};
use platform_mesh_subroutines::settings::Settings;

use super::cluster::Api;
use super::input::{Description, Document, Files, config_maps};

/// A proposal, with what a person needs to know about it.
pub(super) struct Preview {
    pub description: Description,
    /// The revision in force.
    pub base: Option<i64>,
    pub plan: Plan,
    pub gate: Gate,
    /// The components that are not in the plan, each with what it waits for.
    pub held: BTreeMap<Key, String>,
    /// Why the operator's plan will be another than this one.
    pub uncertainty: Option<&'static str>,
    /// The id in the PlatformMesh's status.
    pub waiting_id: Option<String>,
    /// Whether the installed CRD lacks the fields for plans, so that only the annotation can approve.
    pub needs_annotation: bool,
}

impl Preview {
    /// Each part of the input comes from `files` if they have it, and else from the cluster.
    pub async fn new(
        cluster: &Api,
        mesh: Document,
        files: &Files,
        settings: Settings,
    ) -> Result<Self> {
        let key = mesh.key();
        let live = cluster
            .get(Kind::PLATFORM_MESH, &key)
            .await?
            .map(|live| live.platform_mesh())
            .transpose()?;
        let status = live.and_then(|live| live.status).unwrap_or_default();
        let parsed = mesh.platform_mesh()?;
        let mut from_cluster = Vec::new();
        for key in config_maps(&parsed) {
            from_cluster.extend(cluster.get(Kind::CONFIG_MAP, &key).await?);
        }

        let description = Description::new(mesh, parsed, files, &from_cluster, settings)?;
        let revisions = cluster.revisions(&key).await?;
        let base = revisions.in_force()?;
        let (mesh, in_force) = (&description.mesh, base.as_ref());

        // A rollback needs no valid input.
        let input = match mesh.spec.rollback_to {
            Some(_) => None,
            None => Some(resolve(cluster, description.blueprint()?, files).await?),
        };
        let resolved = input
            .as_ref()
            .map(|(it, resolutions)| ResolvedInput::latest(it, resolutions, in_force));
        let proposal = propose(
            ProposalInput { mesh, resolved: resolved.as_ref(), in_force, history: &revisions.0 },
            &mut RenderCache::default(),
        )?;

        let failures: BTreeMap<&Key, Option<&str>> =
            input.iter().flat_map(|(_, resolutions)| resolutions.unresolved()).collect();
        let failure = |resource: &Key| failures.get(resource).copied().flatten();
        let describe = |resource: &Key| match failure(resource) {
            Some(why) => format!("{} ({why})", resource.name()),
            None => resource.name().to_owned(),
        };
        let (mut held, mut is_resolving) = (BTreeMap::new(), false);
        for (component, awaited) in proposal.rendered.iter().flat_map(|it| &it.held) {
            held.insert(
                component.clone(),
                awaited.iter().map(describe).collect::<Vec<_>>().join(", "),
            );
            is_resolving |= awaited.iter().any(|resource| failure(resource).is_none());
        }

        let waiting_id = waiting_id(&status);
        let uncertainty = if input.is_none() || waiting_id.as_ref() == Some(&proposal.plan.id) {
            None
        } else if is_resolving {
            Some("it depends on versions that OCM has yet to resolve")
        } else if base.is_none() && status.condition(ConditionType::Plan).is_none() {
            Some("the operator has not yet looked at what runs")
        } else {
            None
        };
        Ok(Self {
            base: base.map(|base| base.number),
            plan: proposal.plan,
            gate: proposal.gate,
            held,
            uncertainty,
            needs_annotation: status.plan.is_none() && waiting_id.is_some(),
            waiting_id,
            description,
        })
    }
}

/// A Resource in `files` counts in place of the one on the cluster.
async fn resolve(
    cluster: &Api,
    blueprint: Blueprint,
    files: &Files,
) -> Result<(Arc<Blueprint>, Resolutions)> {
    let mut resources = Vec::new();
    for namespace in blueprint.resource_namespaces() {
        resources.extend(cluster.all(Kind::RESOURCE, namespace).await?);
    }
    resources.extend(files.resources(&blueprint)?);
    let resolutions = Resolutions::new(&blueprint, &resources);
    Ok((Arc::new(blueprint), resolutions))
}

/// The id of the plan that waits.
pub(super) fn waiting_id(status: &PlatformMeshStatus) -> Option<String> {
    let in_field = status.plan.as_ref().map(|plan| plan.id.as_str());
    in_field.or_else(|| go_operator::plan_id_in_message(status)).map(String::from)
}
