//! `PlanSubroutine`: decides which revision is in force, and records it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_mesh_api::{ComponentState, ConditionType, PlatformMesh, Reason};

use crate::base::text::{clipped, some_of};
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::recovery::recover;
use crate::controllers::platform_mesh::revisions::{
    self, InForce, RevisionMemory, RevisionProgress, Revisions,
};
use crate::go_operator;
use crate::model::content::{PlatformSettings, Revision};
use crate::model::profile::Blueprint;
use crate::model::propose::{ProposalInput, RenderCache, ResolvedInput, propose};
use crate::model::render::{Rendered, Resolutions};
use crate::model::revision::{Decision, Hold, VersionDebouncer, Waiting};
use crate::object::{Key, Kind};
use crate::runtime::Blocked;
use crate::runtime::apply::Event;
use crate::runtime::chain::{Done, Finished, Needed, Needs, Outcome, Turn};

pub(crate) struct PlanOutput {
    /// Or what the subroutines that need it say instead.
    pub in_force: Result<InForce, Blocked>,
    pub waiting: Option<Waiting>,
    /// Says that a revision was made from the live objects.
    pub recovery: Option<Event>,
}

#[derive(Default)]
pub(crate) struct PlanMemory {
    pub revisions: RevisionMemory,
    debouncer: Option<VersionDebouncer>,
    cache: RenderCache,
}

/// Only a new revision needs the `blueprint` and the `resolutions`.
pub(crate) async fn run(
    env: &Env<'_>,
    blueprint: Needed<'_, &Arc<Blueprint>>,
    resolutions: Needed<'_, &Resolutions>,
    progress: RevisionProgress,
    PlanMemory { revisions, debouncer, cache }: &mut PlanMemory,
) -> Finished<PlanOutput> {
    let revisions = match Revisions::open(env, revisions).await {
        Ok(revisions) => revisions,
        Err(blocked) => {
            let output =
                PlanOutput { in_force: Err(unmet(&blocked)), waiting: None, recovery: None };
            return Finished { output, outcome: Err(blocked) };
        }
    };
    let (rendered, waiting, changing, recovery) = Default::default();
    let mut planner = Planner {
        env,
        revisions,
        progress,
        debouncer,
        cache,
        rendered,
        waiting,
        changing,
        recovery,
    };
    let outcome = planner.decide(blueprint, resolutions).await;

    let Planner { revisions, rendered, waiting, changing, recovery, .. } = planner;
    let in_force = match (revisions.in_force, &outcome) {
        (Some(revision), _) => Ok(InForce {
            revision,
            blueprint: blueprint.ok().cloned(),
            rendered,
            is_behind: waiting.is_some() || env.mesh.spec.rollback_to.is_some(),
            changing,
            expired: revisions.expired,
        }),
        (None, Err(blocked)) => Err(unmet(blocked)),
        (None, Ok(_)) => Err(Blocked::waiting("needs a revision in force")),
    };
    Finished { output: PlanOutput { in_force, waiting, recovery }, outcome }
}

/// The revision in force. There is one also while a plan waits or the input is invalid.
pub(crate) fn in_force(plan: &Turn<PlanOutput>) -> Needed<'_, &InForce> {
    plan.gave(Some)?.in_force.as_ref()
}

/// The settings of the revision in force. With Plan switched off, those of the live spec.
pub(crate) fn settings<'a>(
    env: &Env<'_>,
    plan: &'a Turn<PlanOutput>,
) -> Needed<'a, Cow<'a, PlatformSettings>> {
    if plan.output.is_none() {
        return Ok(Cow::Owned(PlatformSettings::of(&env.mesh.spec)));
    }
    Ok(Cow::Borrowed(&in_force(plan)?.revision.content.settings))
}

/// Deletes every revision, the newest last so that an older one is never the newest.
pub(crate) async fn tear_down(env: &Env<'_>) -> Result<(), Blocked> {
    let history = revisions::history(env).await?;
    let secrets: Vec<_> = history.numbers().filter_map(|number| history.secret(number)).collect();
    for secret in secrets {
        env.applier.delete_quietly(&env.context.runtime, Kind::SECRET, secret).await?;
    }
    Ok(())
}

fn unmet(cause: &Blocked) -> Blocked {
    Blocked::waiting(format!("needs a revision in force: {}", cause.message))
}

/// One run. What it has found stays, also if it ends with an error.
struct Planner<'a> {
    env: &'a Env<'a>,
    revisions: Revisions<'a>,
    progress: RevisionProgress,
    debouncer: &'a mut Option<VersionDebouncer>,
    cache: &'a mut RenderCache,
    rendered: Option<Arc<Rendered>>,
    waiting: Option<Waiting>,
    changing: BTreeSet<Key>,
    recovery: Option<Event>,
}

impl Planner<'_> {
    async fn decide(
        &mut self,
        blueprint: Needed<'_, &Arc<Blueprint>>,
        resolutions: Needed<'_, &Resolutions>,
    ) -> Outcome {
        let valid = blueprint.ok().map(Arc::as_ref);
        self.recovery =
            recover(self.env, &mut self.revisions, valid, resolutions.ok(), self.progress).await?;
        if self.recovery.is_some() {
            *self.debouncer = None;
            *self.cache = RenderCache::default();
        }
        let input = blueprint.and_also(resolutions);

        if let Some(number) = self.env.mesh.spec.rollback_to {
            self.follow_proposals(None).await?;
            // Versions keep coming in meanwhile, so that removing the field makes one revision.
            if let Ok((blueprint, resolutions)) = input {
                self.take_versions(blueprint, resolutions);
            }
            return Ok(Done(format!(
                "spec.rollbackTo keeps revision {number} in force; edits wait until it is removed"
            )));
        }
        let (blueprint, resolutions) =
            input.map_err(|unmet| Blocked::waiting(format!("a new revision {}", unmet.message)))?;
        let resolved = self.take_versions(blueprint, resolutions);
        if let Some(debouncer) = self.debouncer {
            self.changing = debouncer.changing_components(resolutions);
        }
        self.follow_proposals(Some(&resolved)).await?;
        Ok(Done::default())
    }

    /// The input, on the versions that have been quiet for long enough.
    fn take_versions<'b>(
        &mut self,
        blueprint: &'b Arc<Blueprint>,
        resolutions: &'b Resolutions,
    ) -> ResolvedInput<'b> {
        // A plan that waited before a restart already had its versions, and must keep its id.
        let resumes = self.debouncer.is_none() && was_awaiting_approval(self.env.mesh);
        let settle_time =
            if resumes { Duration::ZERO } else { self.env.context.settings.settle_time };
        let in_force = self.revisions.in_force.as_ref().map(|revision| &revision.content);
        let debouncer = self.debouncer.get_or_insert_with(|| VersionDebouncer::new(in_force));
        let pins = debouncer.update(resolutions, settle_time, Instant::now());
        if let Some(due) = debouncer.due() {
            self.env.wake_at(due);
        }
        ResolvedInput { blueprint, resolutions, pins }
    }

    /// Records revisions until nothing is left, or what is left needs approval.
    async fn follow_proposals(
        &mut self,
        resolved: Option<&ResolvedInput<'_>>,
    ) -> Result<(), Blocked> {
        let (env, mesh) = (self.env, self.env.mesh);
        loop {
            let (in_force, history) = (self.revisions.in_force.as_deref(), &self.revisions.history);
            let proposal = propose(ProposalInput { mesh, resolved, in_force, history }, self.cache)
                .map_err(|error| Blocked::invalid(error.to_string()))?;
            self.rendered = proposal.rendered;
            if let Some(rendered) = &self.rendered {
                check_first_revision(in_force, rendered)?;
            }
            match proposal.decision {
                Decision::Keep => return Ok(()),
                Decision::Record(next) => self.revisions.append(env, next, self.progress).await?,
                Decision::Wait(waiting) => {
                    report_components(env, &waiting);
                    let message = approval_message(&waiting, mesh, in_force.is_some());
                    self.waiting = Some(waiting);
                    return Err(Blocked::new(Reason::AwaitingApproval, message));
                }
            }
        }
    }
}

fn was_awaiting_approval(mesh: &PlatformMesh) -> bool {
    let condition = mesh.status.as_ref().and_then(|status| status.condition(ConditionType::Plan));
    condition.is_some_and(|it| it.reason == Reason::AwaitingApproval.as_str())
}

/// A first revision with nothing in it is not worth recording.
fn check_first_revision(in_force: Option<&Revision>, rendered: &Rendered) -> Result<(), Blocked> {
    if in_force.is_some() || !rendered.content.components.is_empty() || rendered.held.is_empty() {
        return Ok(());
    }
    let awaited = some_of(rendered.held.values().flatten(), ", ");
    Err(Blocked::waiting(format!("the first revision waits for the Resources {awaited}")))
}

fn approval_message(
    Waiting { plan, hold }: &Waiting,
    mesh: &PlatformMesh,
    has_revision: bool,
) -> String {
    let mut message = format!("{} waits for approval: {}", plan.id, plan.counts());
    if plan.settings.is_some() && has_revision {
        message.push_str(", and new exposure, kcp or wait settings");
    }
    let removals = some_of(plan.removed_releases(), ", ");
    if !removals.is_empty() {
        message.push_str(&format!("; it uninstalls {removals}"));
    }
    match hold {
        Hold::MassRemoval => {
            message.push_str("; so many removals may mean that a file was cut short")
        }
        Hold::Takeover => message.push_str(&format!("; {}", go_operator::WHY_A_PLAN_WAITS)),
        Hold::Manual | Hold::Removal => {}
    }
    if let Some(stale) = mesh.approvals().next() {
        let stale = clipped(stale.to_owned(), 40);
        message.push_str(&format!("; the approval {stale:?} is stale and applies nothing"));
    }
    message
}

fn report_components(env: &Env<'_>, Waiting { plan, .. }: &Waiting) {
    for change in plan.changes.iter().filter(|change| change.target.kind.is_release()) {
        let verb = match (&change.before, &change.after) {
            (None, _) => "adds",
            (_, None) => "removes",
            _ => continue,
        };
        let message = format!("{} {verb} it", plan.id);
        env.components.report(&change.target.key, ComponentState::AwaitingApproval, &message);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::profile::tests::blueprint;
    use crate::model::render::render;
    use crate::model::revision::Plan;
    use crate::model::revision::tests::{desired, mesh, profile, revision};

    #[test]
    fn only_the_first_revision_waits_for_a_component_to_be_resolved() {
        let blueprint = blueprint(&profile(&["a"], 1));
        let unresolved = render(&blueprint, &Resolutions::new(&blueprint, &[]), None);
        assert_eq!(
            check_first_revision(None, &unresolved).unwrap_err().message,
            "the first revision waits for the Resources home/a-chart"
        );
        assert!(check_first_revision(Some(&revision(1, Default::default())), &unresolved).is_ok());
        assert!(check_first_revision(None, &desired(&["a"], 1)).is_ok());
    }

    #[test]
    fn a_waiting_plan_names_what_it_uninstalls_and_a_stale_approval() {
        let in_force = revision(1, desired(&["a", "b"], 1).content);
        let plan = Plan::new(Some(&in_force), &desired(&["a"], 1).content);
        let expected = format!(
            "{} waits for approval: {}; it uninstalls home/b; \
             the approval \"plan-old\" is stale and applies nothing",
            plan.id,
            plan.counts()
        );
        let (waiting, mesh) =
            (Waiting { plan, hold: Hold::Removal }, mesh(json!({"approvePlan": "plan-old"})));
        assert_eq!(approval_message(&waiting, &mesh, true), expected);
    }
}
