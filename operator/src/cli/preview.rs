//! Collects an input from files and a cluster, and asks the model what the operator makes of it.

use platform_mesh_api::RolloutPhase;
use platform_mesh_subroutines::model::content::{FailedRollout, Revision};
use platform_mesh_subroutines::model::profile::Blueprint;
use platform_mesh_subroutines::model::propose::Proposal;
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use itertools::Itertools;
use platform_mesh_api::{ConditionType, PlatformMeshStatus};
use platform_mesh_subroutines::controllers::{DryRun, DryRunProposal};
use platform_mesh_subroutines::go_operator;
use platform_mesh_subroutines::model::render::{Resolutions, with_own_resources};
use platform_mesh_subroutines::model::revision::{Decision, Plan};
use platform_mesh_subroutines::model::rollout::{self, RolloutSteps};
use platform_mesh_subroutines::object::{Key, Kind, ObjectRef};
use platform_mesh_subroutines::settings::Settings;
use serde_json::Value;

use super::cluster::{Api, ConnectionFlags, explained};
use super::input::{Description, Document, Files, config_maps};
use super::show::{DiffFlags, remark};
use super::{controls, ocm_trial, tenancy};
use crate::flags::RenderFlags;

/// The flags of every command that shows a plan.
#[derive(Args)]
pub(super) struct PreviewFlags {
    #[command(flatten)]
    pub diff: DiffFlags,
    #[command(flatten)]
    pub cluster: ConnectionFlags,
    #[command(flatten)]
    pub operator: RenderFlags,
}

/// A proposal, with what a person needs to know about it.
pub(super) struct Preview {
    pub description: Description,
    /// The revision in force.
    pub in_force: Option<Revision>,
    /// The number of that revision, if a cluster has it.
    pub base: Option<i64>,
    /// What the plan starts from, in words.
    pub against: String,
    /// The Resources that OCM cannot resolve at the version that the files ask for, each with the cause.
    pub failed_trials: Vec<String>,
    pub plan: Arc<Plan>,
    /// The platform's own OCM version, before and after.
    pub versions: (Option<String>, Option<String>),
    pub decision: Decision,
    /// The order of the change, if the rollout is ordered.
    pub steps: Option<RolloutSteps>,
    /// The changes that `spec.rollbackTo` blocks.
    pub held_by_rollback: Option<Arc<Plan>>,
    /// The new objects that someone else owns, each with the reason. The plan omits the objects' components.
    pub contested: BTreeMap<ObjectRef, String>,
    /// The fields that say what the operator may do, on the cluster and in the files, if they differ.
    pub controls: Option<(Value, Value)>,
    /// The components that are not in the plan, each with what it waits for.
    pub held: BTreeMap<Key, String>,
    /// The components that a slip keeps out of the plan, each with the key to correct.
    pub slipped: BTreeMap<Key, String>,
    /// The components whose moves a failure keeps out of the plan.
    pub held_moves: BTreeSet<Key>,
    /// Why a rollout is halted, if one is.
    pub halt: Option<String>,
    /// The failed rollouts whose content the plan keeps out.
    pub failures: Vec<FailedRollout>,
    /// The fields that a subcommand has set, and that applying the files leaves in place.
    pub forced: Vec<String>,
    /// Why the operator's plan will differ from this plan.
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
        operator: &RenderFlags,
    ) -> Result<Self> {
        let key = mesh.key();
        let live = cluster
            .get(Kind::PLATFORM_MESH, &key)
            .await?
            .map(|live| live.platform_mesh())
            .transpose()?;
        let parsed = mesh.platform_mesh()?;
        let controls = live.as_ref().and_then(|live| controls::changed(&live.spec, &parsed.spec));
        let status = live.and_then(|live| live.status).unwrap_or_default();
        let mut from_cluster = Vec::new();
        for key in config_maps(&parsed) {
            from_cluster.extend(cluster.get(Kind::CONFIG_MAP, &key).await?);
        }

        let mut known = status.tenancy.clone();
        if known.is_none() && !operator.tenancy.are_given() {
            known = tenancy::of_the_operator(cluster, &key).await;
        }
        let settings =
            Settings { tenancy: operator.tenancy.over(known.as_ref()), ..operator.settings() };
        let description = Description::new(mesh, parsed, files, &from_cluster, settings)?;
        let revisions = cluster.revisions(&key).await?;
        let base = revisions.in_force()?;
        let (mesh, in_force) = (&description.mesh, base.as_ref());

        let (history, is_rollback) = (&revisions.0, mesh.spec.rollback_to.is_some());
        let (runtime, infra) = (cluster.runtime.clone(), cluster.infra.clone());
        let mut dry_run = DryRun::new(runtime, infra, description.settings.clone(), key).await;
        let mut tried = BTreeSet::new();
        let input = match description.blueprint() {
            // A rollback needs no valid input.
            Err(_) if is_rollback => None,
            blueprint => {
                // A Resource in `files` replaces its namesake on the cluster.
                let blueprint = Arc::new(blueprint?);
                let live = dry_run.resources(&blueprint).await.map_err(explained)?;
                let unanswered = files
                    .of_kind(Kind::RESOURCE)
                    .map(|it| &it.value)
                    .filter(|it| it["status"].is_null());
                let mut resources = with_own_resources(&blueprint, live, unanswered.cloned());
                let answers =
                    Box::pin(ocm_trial::resolve(cluster, files, &blueprint, &resources)).await?;
                tried.extend(answers.resources.iter().map(|live| live.key.clone()));
                resources.extend(answers.resources);
                dry_run.tried_components = answers.components;
                Some((files.resources(&blueprint, resources)?, blueprint))
            }
        };
        let asked = input.as_ref().map(|(resources, blueprint)| (blueprint, &resources[..]));
        let DryRunProposal { proposal, contested, unchecked, resolutions } = dry_run
            .propose(mesh, asked, (in_force, history), &status.kept_objects)
            .await
            .map_err(anyhow::Error::msg)?;
        let blueprint = input.as_ref().map(|(_, blueprint)| blueprint);
        if let Some((blueprint, resolutions)) = blueprint.zip(resolutions.as_ref()) {
            description.check_pins(blueprint, resolutions);
        }
        for cause in unchecked {
            remark(&format!(
                "warning: cannot check whether someone else has what the plan adds: {cause}"
            ));
        }
        let unresolved = resolutions
            .iter()
            .flat_map(Resolutions::unresolved)
            .filter(|(key, _)| tried.contains(key));
        let failed_trials = unresolved
            .map(|(key, why)| format!("{} ({})", key.name(), why.unwrap_or("no answer")))
            .collect();

        let (waiting_id, is_first) = (waiting_id(&status), base.is_none());
        let version = in_force.and_then(|base| base.version_in_force(Some(&status)));
        let number = in_force.map(|base| base.number);
        let preview = Self::of(description, proposal, base, blueprint.zip(resolutions.as_ref()))?;
        let uncertainty = if is_rollback || waiting_id.as_ref() == Some(&preview.plan.id) {
            None
        } else {
            let is_unseen = is_first && status.condition(ConditionType::Plan).is_none();
            preview
                .uncertainty
                .or(is_unseen.then_some("the operator has not yet looked at what runs"))
        };
        Ok(Self {
            base: number,
            against: number
                .map_or("an empty platform".into(), |number| format!("revision {number}")),
            failed_trials,
            versions: (version, preview.versions.1.clone()),
            contested,
            controls,
            halt: status
                .rollout
                .as_ref()
                .filter(|it| it.phase == RolloutPhase::Halted)
                .map(|it| it.message.clone()),
            uncertainty,
            needs_annotation: status.plan.is_none() && waiting_id.is_some(),
            waiting_id,
            ..preview
        })
    }

    /// What the `proposal` and its valid `input` tell, without a cluster's status.
    pub fn of(
        description: Description,
        proposal: Proposal,
        in_force: Option<Revision>,
        input: Option<(&Arc<Blueprint>, &Resolutions)>,
    ) -> Result<Self> {
        let (mesh, flags) = (&description.mesh, &description.settings.kcp);
        if !proposal.plan.is_empty() {
            let size = proposal.check_size(mesh, in_force.as_ref(), flags);
            size.context("the operator could not store this change")?;
        }

        let failures: BTreeMap<&Key, Option<&str>> =
            input.iter().flat_map(|(_, resolutions)| resolutions.unresolved()).collect();
        let failure = |resource: &Key| failures.get(resource).copied().flatten();
        let describe = |resource: &Key| match failure(resource) {
            Some(why) => format!("{} ({why})", resource.name()),
            None => resource.name().to_owned(),
        };
        let (mut held, mut is_resolving) = (BTreeMap::new(), false);
        for (component, awaited) in proposal.rendered.iter().flat_map(|output| &output.held) {
            held.insert(component.clone(), awaited.iter().map(describe).join(", "));
            is_resolving |= awaited.iter().any(|resource| failure(resource).is_none());
        }

        let running = in_force.as_ref().map(|revision| &revision.content);
        let slipped = input.iter().flat_map(|(blueprint, _)| blueprint.held_by_slips(running));
        let slipped = slipped.map(|(component, slip)| (component, slip.path.to_string())).collect();
        Ok(Self {
            steps: rollout::preview(mesh, in_force.as_ref(), &proposal.plan, flags),
            versions: (in_force.as_ref().and_then(|base| base.version.clone()), proposal.version),
            in_force,
            base: None,
            against: String::new(),
            failed_trials: Vec::new(),
            plan: proposal.plan,
            held_by_rollback: proposal.held_by_rollback,
            contested: BTreeMap::new(),
            controls: None,
            decision: proposal.decision,
            held,
            slipped,
            held_moves: proposal.held_moves,
            halt: None,
            failures: proposal.failures,
            forced: Vec::new(),
            uncertainty: is_resolving
                .then_some("the plan depends on versions that OCM has yet to resolve"),
            needs_annotation: false,
            waiting_id: None,
            description,
        })
    }
}

pub(super) fn waiting_id(status: &PlatformMeshStatus) -> Option<String> {
    let in_field = status.plan.as_ref().map(|plan| plan.id.as_str());
    in_field.or_else(|| go_operator::plan_id_in_message(status)).map(String::from)
}
