//! The plan that the operator makes, or will make, of an input.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use platform_mesh_api::{ConditionType, PlatformMeshStatus, Reason};
use platform_mesh_subroutines::object::{Key, Kind, Live};
use platform_mesh_subroutines::profile::Blueprint;
use platform_mesh_subroutines::render::{Resolutions, render};
use platform_mesh_subroutines::revision::{Decision, Hold, Plan, Revision, decide};
use platform_mesh_subroutines::settings::Settings;

use super::cluster::Cluster;
use super::input::{Description, Document, Files, config_maps};

pub(super) struct Proposal {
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
    /// Whether the installed CRD is the Go operator's, where only the annotation can approve.
    pub has_go_crd: bool,
}

/// What stands between a plan and the cluster.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gate {
    Open,
    Approved,
    Rollback(i64),
    Held(Hold),
}

impl Proposal {
    /// Each part of the input comes from `files` if they have it, and else from the cluster.
    pub async fn new(
        cluster: &Cluster,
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
        let look_everywhere = settings.allow_cross_namespace_resources;
        let description = Description::new(mesh, parsed, files, &from_cluster, settings)?;
        let revisions = cluster.revisions(&key).await?;
        let base = revisions.in_force()?;
        let mut proposal = Self {
            base: base.as_ref().map(|base| base.number),
            plan: Plan::new(None, &Default::default()),
            gate: Gate::Open,
            held: BTreeMap::new(),
            uncertainty: None,
            waiting_id: waiting_id(&status),
            // That CRD drops the field, while the condition stays.
            has_go_crd: status.plan.is_none() && waiting_id(&status).is_some(),
            description,
        };
        if let Some(number) = proposal.description.mesh.spec.rollback_to {
            proposal.plan = Plan::new(base.as_ref(), &revisions.open(number)?.content);
            proposal.gate = Gate::Rollback(number);
        } else {
            let blueprint = proposal.description.blueprint()?;
            let mut resources = resources(cluster, &key, &blueprint, look_everywhere).await?;
            resources.extend(files.resources(&blueprint)?);
            proposal.follow_input(&blueprint, &resources, base.as_ref(), &status);
        }
        Ok(proposal)
    }

    fn follow_input(
        &mut self,
        blueprint: &Blueprint,
        resources: &[Arc<Live>],
        base: Option<&Revision>,
        status: &PlatformMeshStatus,
    ) {
        let resolutions = Resolutions::new(blueprint, resources);
        let rendered = render(blueprint, &resolutions, base.map(|base| &base.content));
        let mesh = &self.description.mesh;
        self.plan = Plan::new(base, &rendered.content);
        self.gate = match decide(mesh, base, &rendered) {
            _ if mesh.approvals().any(|id| id == self.plan.id) => Gate::Approved,
            Decision::Wait(waiting) => Gate::Held(waiting.hold),
            // The operator goes ahead with all but the removals.
            Decision::Record(next) if next.content != rendered.content => Gate::Held(Hold::Removal),
            Decision::Record(_) | Decision::Keep => Gate::Open,
        };

        let reasons: BTreeMap<&Key, Option<&str>> = resolutions.unresolved().collect();
        let reason = |resource: &Key| reasons.get(resource).copied().flatten();
        let describe = |resource: &Key| match reason(resource) {
            Some(why) => format!("{} ({why})", resource.name()),
            None => resource.name().to_owned(),
        };
        for (component, awaited) in &rendered.held {
            self.held.insert(
                component.clone(),
                awaited.iter().map(describe).collect::<Vec<_>>().join(", "),
            );
        }
        self.uncertainty = if self.waiting_id.as_ref() == Some(&self.plan.id) {
            None
        } else if rendered.held.values().flatten().any(|resource| reason(resource).is_none()) {
            Some("it depends on versions that OCM has yet to resolve")
        } else if base.is_none() && status.condition(ConditionType::Plan).is_none() {
            Some("the operator has not yet looked at what runs")
        } else {
            None
        };
    }
}

/// The Resources that can steer the platform: those beside it and beside its releases.
async fn resources(
    cluster: &Cluster,
    mesh: &Key,
    blueprint: &Blueprint,
    everywhere: bool,
) -> Result<Vec<Arc<Live>>> {
    let near =
        blueprint.origins().map(|(component, _)| component.namespace()).chain([mesh.namespace()]);
    let namespaces: BTreeSet<&str> = if everywhere { [""].into() } else { near.collect() };
    let mut resources = Vec::new();
    for namespace in namespaces {
        resources.extend(cluster.all(Kind::RESOURCE, namespace).await?);
    }
    Ok(resources)
}

/// The plan that waits. The Go operator's CRD has no field for it, so then a condition names it.
pub(super) fn waiting_id(status: &PlatformMeshStatus) -> Option<String> {
    let in_condition = || {
        let condition = status.condition(ConditionType::Plan)?;
        let mut words = condition.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let id = words.find(|word| word.starts_with("plan-"))?;
        (condition.reason == Reason::AwaitingApproval.as_str()).then(|| id.to_owned())
    };
    status.plan.as_ref().map(|plan| plan.id.clone()).or_else(in_condition)
}
