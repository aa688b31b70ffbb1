//! One run of the Plan subroutine: recovery, an automatic rollback, and then the input's plans.

use platform_mesh_api::GuardedObject;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use platform_mesh_api::{ComponentState, ConditionType, ImpactType, PlatformMesh, Reason};

use super::in_force::{InForce, PlanReport, Planned};
use super::recovery::recover;
use super::{automatic_rollback, message};
use crate::base::some_of;
use crate::controllers::platform_mesh::component_states::ComponentStates;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::input::ocm_resource::Resolved;
use crate::controllers::platform_mesh::input::profile::ProfileOutput;
use crate::controllers::platform_mesh::revisions::{RevisionMemory, RevisionProgress, Revisions};
use crate::controllers::platform_mesh::survey::{Surveyed, Unreadables};
use crate::model::content::Revision;
use crate::model::profile::Blueprint;
use crate::model::proposal_cache::RenderCache;
use crate::model::propose::{Proposal, ProposalInput};
use crate::model::render::{Rendered, Resolutions};
use crate::model::resolved_input::ResolvedInput;
use crate::model::revision::{ApprovalCause, Decision, Plan, StoredProgress, VersionDebouncer};
use crate::object::{Key, Kind, ObjectRef};
use crate::runtime::{Blocked, Category, Done, Finished, Outcome};

#[derive(Default)]
pub(crate) struct PlanMemory {
    pub revisions: RevisionMemory,
    debouncer: Option<VersionDebouncer>,
    cache: RenderCache,
}

/// Only a new revision needs the `input` and what OCM has `resolved`.
pub(crate) async fn run(
    env: &Env<'_>,
    input: &ProfileOutput,
    resolved: &Result<Resolved, Blocked>,
    (progress, rollouts, kept): (RevisionProgress, Option<StoredProgress>, &[GuardedObject]),
    PlanMemory { revisions, debouncer, cache }: &mut PlanMemory,
) -> Finished<Planned> {
    let without_revision = |in_force, report, outcome| Finished {
        output: Planned { in_force: Err(in_force), report },
        outcome,
    };
    if !env.switches().deployment {
        return without_revision(
            Blocked::needs(ConditionType::Plan),
            PlanReport::default(),
            Ok(Done::default()),
        );
    }
    revisions.note_progress(rollouts);
    let revisions = match Revisions::open(env, revisions).await {
        Ok(revisions) => revisions,
        Err(blocked) => {
            return without_revision(unmet(&blocked), PlanReport::default(), Err(blocked));
        }
    };
    let mut planner = Planner {
        env,
        kept,
        kept_under: revisions.next_number(),
        revisions,
        progress,
        debouncer,
        cache,
        found: PlanFindings::default(),
    };
    planner.found.report.kept = kept.to_vec();
    let blueprint = input.blueprint.as_ref();
    let outcome =
        planner.decide(blueprint, resolved.as_ref().map(|resolved| &resolved.resolutions)).await;

    let Planner { mut revisions, found, .. } = planner;
    let PlanFindings { report, rendered, is_withheld, changing, contested, .. } = found;
    if let Some(objection) = revisions.objection(env) {
        return without_revision(
            Blocked { category: Category::Refused, ..objection.clone() },
            report,
            outcome.and(Err(objection)),
        );
    }
    let Some(revision) = revisions.in_force.clone() else {
        let cause = outcome.as_ref().map_or_else(unmet, |_| Blocked::needs("a revision in force"));
        return without_revision(cause, report, outcome);
    };
    let in_force = InForce {
        revision,
        blueprint: blueprint.ok().cloned(),
        knows_input: blueprint.is_ok()
            && (rendered.is_some() || env.mesh.spec.rollback_to.is_some()),
        rendered,
        is_behind: report.waiting.is_some()
            || is_withheld
            || !contested.is_empty()
            || env.mesh.spec.rollback_to.is_some(),
        changing,
        contested,
        history: revisions.history,
        expired: revisions.expired,
        has_recorded: revisions.memory.has_recorded,
    };
    Finished { output: Planned { in_force: Ok(in_force), report }, outcome }
}

/// Deletes every revision, the newest last so that an older revision is never the newest.
pub(crate) async fn tear_down(env: &Env<'_>) -> Result<(), Blocked> {
    let history = env.survey().history().await?;
    let revisions = history.numbers().filter_map(|number| history.secret(number));
    let secrets = Vec::from_iter(history.progress_secret.iter().chain(revisions));
    for secret in secrets {
        env.applier.delete_quietly(&env.context.runtime, Kind::SECRET, secret).await?;
    }
    Ok(())
}

fn unmet(cause: &Blocked) -> Blocked {
    Blocked::needs(format_args!("a revision in force: {}", cause.message))
}

/// The planner keeps its findings, also if the run ends with an error.
struct Planner<'a> {
    env: &'a Env<'a>,
    revisions: Revisions<'a>,
    progress: RevisionProgress,
    /// The kept objects that the previous pass has found. A new revision may take them back.
    kept: &'a [GuardedObject],
    /// The next revision's number when this pass began.
    kept_under: i64,
    debouncer: &'a mut Option<VersionDebouncer>,
    cache: &'a mut RenderCache,
    found: PlanFindings,
}

#[derive(Default)]
struct PlanFindings {
    report: PlanReport,
    rendered: Option<Arc<Rendered>>,
    /// A change is forbidden, has failed before, or waits for a version.
    is_withheld: bool,
    held_moves: BTreeSet<Key>,
    changing: BTreeSet<Key>,
    contested: Vec<(ObjectRef, Blocked)>,
}

impl Planner<'_> {
    async fn decide(
        &mut self,
        blueprint: Result<&Arc<Blueprint>, &Blocked>,
        resolutions: Result<&Arc<Resolutions>, &Blocked>,
    ) -> Outcome {
        let valid = blueprint.ok().map(Arc::as_ref);
        self.found.report.recovery = recover(
            self.env,
            &mut self.revisions,
            valid,
            resolutions.ok().map(Arc::as_ref),
            self.progress,
        )
        .await?;
        if self.found.report.recovery.is_some() {
            *self.debouncer = None;
            *self.cache = RenderCache::default();
        }
        // A rollback that cannot be recorded must not keep a fix from being written.
        let undone = automatic_rollback::record(self.env, &mut self.revisions, self.progress).await;
        let next = self.revisions.next_number();
        let outcome =
            self.follow_input(blueprint.and_then(|blueprint| Ok((blueprint, resolutions?)))).await;
        if let Some(blocked) = undone.err().filter(|_| self.revisions.next_number() == next) {
            Blocked::any_of([blocked].into_iter().chain(outcome.as_ref().err().cloned()))?;
        }
        outcome
    }

    async fn follow_input(
        &mut self,
        input: Result<(&Arc<Blueprint>, &Arc<Resolutions>), &Blocked>,
    ) -> Outcome {
        if let Some(number) = self.env.mesh.spec.rollback_to {
            // Versions are still collected during a rollback, so that removing the field makes one revision.
            let resolved = input
                .ok()
                .map(|(blueprint, resolutions)| self.take_versions(blueprint, resolutions));
            self.follow_proposals(resolved.as_ref()).await?;
            return Ok(Done(format!(
                "spec.rollbackTo keeps revision {number} in force; edits wait until that field is removed"
            )));
        }
        let (blueprint, resolutions) =
            input.map_err(|unmet| Blocked::waiting(format!("a new revision {}", unmet.message)))?;
        let mut resolved = self.take_versions(blueprint, resolutions);
        if let Some(debouncer) = self.debouncer {
            self.found.changing = debouncer.changing_components(resolutions);
            resolved.settling = debouncer.settling_components(resolutions, &self.found.changing);
            resolved.awaiting_ocm = debouncer.awaiting_components(resolutions);
        }
        let outcome = self.follow_proposals(Some(&resolved)).await;
        let in_force = self.revisions.in_force.as_ref().map(|revision| &revision.content);
        let mut causes = Vec::new();
        for (component, slip) in blueprint.held_by_slips(in_force) {
            let blocked = Blocked::invalid(format!(
                "{component} is not changed until this is corrected: {slip}"
            ));
            self.found.report.states.report_blocked(&component, &blocked);
            self.found.is_withheld = true;
            causes.push(blocked);
        }
        if !self.found.held_moves.is_empty() {
            self.found.is_withheld = true;
            causes.push(Blocked::failed(message::held_moves(&self.found.held_moves)));
        }
        // A plan that waits must stay in the condition, where `approve` finds it.
        match outcome {
            Err(blocked) if blocked.category == Category::AwaitingApproval => Err(blocked),
            outcome => Blocked::any_of(causes.into_iter().chain(outcome.err())),
        }?;
        Ok(Done::default())
    }

    /// The input, on the versions that have been quiet for long enough.
    fn take_versions<'b>(
        &mut self,
        blueprint: &'b Arc<Blueprint>,
        resolutions: &'b Arc<Resolutions>,
    ) -> ResolvedInput<'b> {
        // A plan that waited before a restart already had its versions, and must keep its id. An input that a
        // rollback blocks had its versions too.
        let was_held =
            was_awaiting_approval(self.env.mesh) || self.env.mesh.spec.rollback_to.is_some();
        let resumes = self.debouncer.is_none() && was_held;
        let settle_time =
            if resumes { Duration::ZERO } else { self.env.context.settings.settle_time };
        let debouncer = self.debouncer.get_or_insert_with(|| {
            let in_force = self.revisions.in_force.as_deref();
            let undone = in_force.and_then(|base| base.failures.last()?.version.clone());
            let version =
                undone.or_else(|| in_force?.version_in_force(self.env.mesh.status.as_ref()));
            VersionDebouncer::new(
                in_force.map(Revision::asked_artifacts).unwrap_or_default(),
                version,
            )
        });
        let artifacts = debouncer.follow(resolutions, settle_time, Instant::now());
        debouncer.follow_components((blueprint, resolutions), settle_time, Instant::now());
        if let Some(due) = debouncer.due() {
            self.env.wake_at(due);
        }
        let version = debouncer.platform_version();
        ResolvedInput::new(blueprint, resolutions, artifacts, version)
    }

    /// Records revisions until nothing is left, or what is left needs approval.
    async fn follow_proposals(
        &mut self,
        resolved: Option<&ResolvedInput<'_>>,
    ) -> Result<(), Blocked> {
        let (env, mesh) = (self.env, self.env.mesh);
        loop {
            let Proposal {
                plan,
                version,
                decision,
                rendered,
                held_by_rollback,
                settling,
                held_moves,
                failures,
            } = self.propose(resolved).await?;
            let (in_force, found) = (self.revisions.in_force.as_deref(), &mut self.found);
            (found.rendered, found.held_moves) = (rendered, held_moves);
            found.report.is_held_by_rollback = held_by_rollback.is_some();
            if let Some(rendered) = &found.rendered {
                check_first_revision(in_force, rendered)?;
            }
            let withheld = match decision {
                Decision::Record(next)
                | Decision::AwaitApproval { updates: Some(next), .. }
                | Decision::Forbid { updates: Some(next) } => {
                    self.revisions.append(env, next, self.progress).await?;
                    continue;
                }
                Decision::Keep | Decision::KeepRollback(_) if settling.is_empty() => {
                    found.report.version = version;
                    return Ok(());
                }
                Decision::Keep | Decision::KeepRollback(_) => Blocked::waiting(format!(
                    "the edit of {} goes with the new version that OCM is resolving",
                    some_of(settling, ", ")
                )),
                Decision::FailedBefore(_) => {
                    let blocked = Blocked::failed(
                        in_force.and_then(message::not_tried_again).unwrap_or_default(),
                    );
                    // What OCM is about to bring may be the fix.
                    found.report.stalled = found.changing.is_empty().then(|| blocked.clone());
                    blocked
                }
                Decision::Forbid { updates: None } => {
                    Blocked::invalid(message::forbidden(&plan, mesh))
                }
                Decision::AwaitApproval { cause: ApprovalCause::Deletion, .. } => {
                    let mut message = message::awaiting_deletion(&plan);
                    if let Some(failure) =
                        in_force.and_then(message::not_tried_again).filter(|_| !failures.is_empty())
                    {
                        message = format!("{message}; {failure}");
                        found.report.stalled =
                            found.changing.is_empty().then(|| Blocked::failed(failure));
                    } else {
                        found.report.version = version;
                    }
                    found.report.waiting = Some(plan);
                    Blocked::new(Category::AwaitingApproval, message)
                }
                Decision::AwaitApproval { cause, updates: None } => {
                    report_components(&mut found.report.states, &plan);
                    let message = message::awaiting_approval(&plan, cause, mesh, in_force);
                    found.report.waiting = Some(plan);
                    Blocked::new(Category::AwaitingApproval, message)
                }
            };
            found.is_withheld = true;
            return Err(withheld);
        }
    }

    async fn propose(&mut self, resolved: Option<&ResolvedInput<'_>>) -> Result<Proposal, Blocked> {
        let (env, history) = (self.env, &self.revisions.history);
        let in_force = self.revisions.in_force.as_deref();
        let input = ProposalInput {
            mesh: env.mesh,
            resolved,
            in_force,
            history,
            flags: &env.context.settings.kcp,
        };
        let Surveyed { proposal, existing, unreadable } =
            env.survey().propose(input, Unreadables::LeaveOut, self.cache).await?;
        let mut contested = BTreeMap::new();
        for (target, objection) in existing.contested {
            contested.insert(target, Blocked::new(Category::Contested, objection));
        }
        contested.extend(unreadable.into_iter().map(|(target, failure)| (target, failure.into())));
        if env.mesh.spec.rollback_to.is_some() {
            // A rollback is recorded only once, so an object that it left out would never be written.
            let reinstalled = existing.reinstalled.iter().map(|(release, cause)| {
                let message = format!("{release} exists, and would be reinstalled because {cause}");
                Blocked::new(Category::Contested, message)
            });
            let blockers = contested.values().cloned().chain(reinstalled);
            Blocked::any_of(blockers).map_err(|blocked| blocked.about("the rollback waits"))?;
        }
        self.found.contested = contested.into_iter().collect();
        let kept = if self.kept_under == self.revisions.next_number() { self.kept } else { &[] };
        self.found.report.kept = kept.to_vec();
        Ok(proposal.or_deleting(kept, input))
    }
}

fn was_awaiting_approval(mesh: &PlatformMesh) -> bool {
    let condition = mesh.status.as_ref().and_then(|status| status.condition(ConditionType::Plan));
    condition.is_some_and(|plan| plan.reason == Reason::AwaitingApproval.as_str())
}

/// A first revision with nothing in it is not worth recording.
fn check_first_revision(in_force: Option<&Revision>, rendered: &Rendered) -> Result<(), Blocked> {
    let has_component = rendered.content.components.values().any(|entry| !entry.is_disabled);
    if in_force.is_some() || has_component || rendered.held.is_empty() {
        return Ok(());
    }
    let awaited = some_of(rendered.held.values().flatten(), ", ");
    Err(Blocked::waiting(format!("the first revision waits for the Resources {awaited}")))
}

fn report_components(states: &mut ComponentStates, plan: &Plan) {
    let mut report = |component: &Key, what: String| {
        states.report(component, ComponentState::AwaitingApproval, &format!("{} {what}", plan.id));
    };
    for impact in plan.impacts.iter().filter(|impact| impact.object.kind.is_release()) {
        let verb = if impact.type_ == ImpactType::Removal { "removes" } else { impact.verb() };
        report(&impact.object.key, format!("{verb} the release{}", impact.detail()));
    }
    for release in plan.additions().filter(|target| target.kind.is_release()) {
        report(&release.key, "adds the release".into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::profile::tests::blueprint;
    use crate::model::render::render;
    use crate::model::revision::tests::{desired, profile, revision};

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
}
