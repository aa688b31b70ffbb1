//! What a pass hands on: to the status, and to the next pass.

use crate::controllers::platform_mesh::plan::InForce;
use platform_mesh_api::GuardedObject;
use std::sync::Arc;

use platform_mesh_api::{ComponentState, KcpWorkspace, PinStatus, PlatformMeshStatus};

use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::deliver::prune::Pruned;
use crate::controllers::platform_mesh::deliver::rollout::{RolloutReport, Running};
use crate::controllers::platform_mesh::deliver::unresolved;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::input::ocm_resource::Resolved;
use crate::controllers::platform_mesh::input::profile::ProfileOutput;
use crate::controllers::platform_mesh::kcp::setup::KcpSetupOutput;
use crate::controllers::platform_mesh::plan::{PlanReport, Planned};
use crate::controllers::platform_mesh::revisions::RevisionProgress;
use crate::delivery::{Reports, Undeleted};
use crate::model::content::Revision;
use crate::runtime::Blocked;

/// How far a pass has got, besides the conditions.
pub(crate) enum PassEnd {
    /// Every subroutine has had its turn.
    Converged(Box<PassFindings>),
    /// The pass has ended before the chain.
    Interrupted,
    /// A teardown has left these objects so far.
    Deleting(Vec<Undeleted>),
}

#[derive(Default)]
pub(crate) struct PassFindings {
    pub observed_profile: Option<String>,
    /// `None` if the pins are not known.
    pub pins: Option<Vec<PinStatus>>,
    /// `None` if the workspaces are not known.
    pub workspaces: Option<Vec<KcpWorkspace>>,
    pub in_force: Option<InForce>,
    /// The revision in force, in which each component has what it was last given.
    pub revision: Option<Arc<Revision>>,
    pub plan: PlanReport,
    pub rollout: RolloutReport,
    pub states: ComponentStates,
    /// The blockers that stay until someone acts.
    pub stalled: Vec<Blocked>,
    pub progress: Carryover,
}

/// The part of a pass's findings that the next pass is given.
#[derive(Default)]
pub(crate) struct Carryover {
    pub revisions: RevisionProgress,
    pub reports: Reports,
    /// The token of the latest retry that was passed on.
    pub retried: Option<String>,
    /// The guarded objects that their charts have dropped.
    pub kept: Vec<GuardedObject>,
}

impl Carryover {
    /// After a restart only the status has the last retry and the last Ready revision, which Plan must keep.
    pub fn recall(&mut self, status: &PlatformMeshStatus) {
        self.revisions.last_ready = self.revisions.last_ready.or(status.last_ready_revision);
        self.retried = self.retried.take().or_else(|| status.last_handled_retry.clone());
        if self.reports.is_empty() {
            self.kept.clone_from(&status.kept_objects);
        }
    }

    /// `is_delivered` says that every subroutine after Plan is done; what is wrong with a later input does
    /// not matter. The health counts also while Wait is switched off.
    pub fn next(
        &self,
        in_force: Option<&Revision>,
        pruned: Option<&Pruned>,
        is_delivered: bool,
        reports: Reports,
        retried: Option<String>,
        kept: Option<Vec<GuardedObject>>,
    ) -> Self {
        let last_ready = match in_force {
            Some(revision)
                if is_delivered && reports.values().all(|report| report.not_ready().is_none()) =>
            {
                Some(revision.number)
            }
            // A restore has lost the status.
            Some(revision) => self.revisions.last_ready.or(revision.last_ready),
            None => self.revisions.last_ready,
        };
        let pruned = pruned.map_or(self.revisions.pruned, |pruned| pruned.revision);
        Self {
            revisions: RevisionProgress { pruned, last_ready },
            reports,
            retried,
            kept: kept.unwrap_or_else(|| self.kept.clone()),
        }
    }
}

impl PassFindings {
    pub fn new(
        env: &Env<'_>,
        input: ProfileOutput,
        resolved: Result<Resolved, Blocked>,
        planned: &Planned,
        running: &Result<Running<'_>, Blocked>,
        (pruned, kcp): (Result<Pruned, Blocked>, Result<KcpSetupOutput, Blocked>),
        progress: Carryover,
    ) -> Self {
        let (plan, running) = (planned.report.clone(), running.as_ref().ok());
        let rollout = running.map(|running| running.report.clone()).unwrap_or_default();
        let pins = resolved
            .as_ref()
            .ok()
            .map(|resolved| resolved.resolutions.pin_statuses(env.key().namespace()));
        // `status --wait` ends at `Stalled`, and a rollback may still be under way.
        let undone =
            plan.stalled.iter().filter(|_| rollout.members.is_empty() || rollout.stalled.is_some());
        let mut stalled = Vec::from_iter(undone.chain(&rollout.stalled).cloned());

        // In the order of the chain.
        let mut states = resolved.map(|resolved| resolved.states).unwrap_or_default();
        states.merge(&plan.states);
        states.merge(&rollout.states);
        if let Ok(in_force) = &planned.in_force {
            for (component, message) in unresolved(in_force) {
                states.report(component, ComponentState::Resolving, &message);
            }
            // What OCM is about to bring may be the fix.
            let settled =
                progress.reports.iter().filter(|(key, _)| !in_force.changing.contains(key));
            stalled.extend(settled.filter_map(|(_, report)| report.stalled()));
        }
        states.report_delivery(&progress.reports);
        states.report_removals(&pruned.map(|pruned| pruned.undeleted).unwrap_or_default());
        Self {
            in_force: None,
            observed_profile: input.digest,
            pins,
            workspaces: kcp.ok().and_then(|kcp| kcp.workspaces),
            revision: running.map(|running| running.revision.clone()),
            plan,
            rollout,
            states,
            stalled,
            progress,
        }
    }
}
