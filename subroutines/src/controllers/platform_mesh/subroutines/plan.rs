//! `PlanSubroutine`: decides which revision is in force, and records it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use platform_mesh_api::{ComponentState, ConditionType, ImpactType, PlatformMesh, Reason};

use crate::base::text::some_of;
use crate::controllers::platform_mesh::automatic_rollback;
use crate::controllers::platform_mesh::env::Env;
use crate::controllers::platform_mesh::owners::{ContestedObjects, existing_objects, history};
use crate::controllers::platform_mesh::plan_message;
use crate::controllers::platform_mesh::recovery::recover;
use crate::controllers::platform_mesh::revisions::{
    InForce, RevisionMemory, RevisionProgress, Revisions, reported_number, shown_number,
};
use crate::controllers::platform_mesh::slow_kcp::SettingsInForce;
use crate::kcp::Session;
use crate::model::content::{PlatformSettings, Revision};
use crate::model::flux::FluxVersion;
use crate::model::owner::ExistingObjects;
use crate::model::profile::Blueprint;
use crate::model::propose::{Gate, Proposal, ProposalInput, RenderCache, ResolvedInput, propose};
use crate::model::render::{Rendered, Resolutions};
use crate::model::revision::{Assessment, Decision, VersionDebouncer};
use crate::object::{Key, Kind};
use crate::runtime::Blocked;
use crate::runtime::apply::Event;
use crate::runtime::chain::{Done, Finished, Needed, Needs, Outcome, Turn};

/// What Plan has for the status.
#[derive(Default)]
pub(crate) struct PlanReport {
    /// The change that waits for approval.
    pub waiting: Option<Arc<Assessment>>,
    pub is_held_by_rollback: bool,
    /// Says that the input asks for a revision whose rollout has failed.
    pub stalled: Option<Blocked>,
    /// The platform's own OCM version, if the revision in force is all that this version asks for.
    pub version: Option<String>,
    /// Says that a revision was made from the live objects.
    pub recovery: Option<Event>,
}

pub(crate) struct PlanOutput {
    /// Or what the subroutines that need it say instead.
    pub in_force: Result<InForce, Blocked>,
    pub report: PlanReport,
}

static SETTINGS_LOST: LazyLock<Blocked> = LazyLock::new(|| {
    Blocked::waiting("needs the settings in force, which were lost; approve the plan that waits")
});

#[derive(Default)]
pub(crate) struct PlanMemory {
    pub revisions: RevisionMemory,
    debouncer: Option<VersionDebouncer>,
    cache: RenderCache,
}

/// Only a new revision needs the `blueprint` and the `resolutions`.
pub(crate) async fn run(
    env: &Env<'_>,
    kcp: Session<'_>,
    blueprint: Needed<'_, &Arc<Blueprint>>,
    resolutions: Needed<'_, &Arc<Resolutions>>,
    progress: RevisionProgress,
    PlanMemory { revisions, debouncer, cache }: &mut PlanMemory,
) -> Finished<PlanOutput> {
    let revisions = match Revisions::open(env, revisions).await {
        Ok(revisions) => revisions,
        Err(blocked) => {
            let output =
                PlanOutput { in_force: Err(unmet(&blocked)), report: PlanReport::default() };
            return Finished { output, outcome: Err(blocked) };
        }
    };
    let mut planner =
        Planner { env, revisions, progress, debouncer, cache, found: PlanFindings::default() };
    let outcome = planner.decide(kcp, blueprint, resolutions).await;

    let Planner { mut revisions, found, .. } = planner;
    if let Some(objection) = revisions.objection(env) {
        let outcome = outcome.and(Err(objection.clone()));
        let output = PlanOutput { in_force: Err(objection), report: found.report };
        return Finished { output, outcome };
    }
    let PlanFindings { report, rendered, is_withheld, changing, contested } = found;
    let secret = revisions.in_force.as_ref().and_then(|it| revisions.history.secret(it.number));
    let rollout = revisions.progress().zip(secret.cloned());
    let flux = match &revisions.in_force {
        Some(revision) if revision.content.has_release_of(Kind::HELM_RELEASE) => {
            env.context.installed.flux(&env.context.infra, env.applier.reader.signal()).await
        }
        _ => FluxVersion::default(),
    };
    let in_force = match (revisions.in_force, &outcome) {
        (Some(revision), _) => Ok(InForce {
            revision,
            rollout,
            blueprint: blueprint.ok().cloned(),
            rendered,
            is_behind: report.waiting.is_some()
                || is_withheld
                || !contested.is_empty()
                || env.mesh.spec.rollback_to.is_some(),
            changing,
            contested,
            expired: revisions.expired,
            history: revisions.history,
            flux,
            pulls_by_tag: env.mesh.spec.pin_chart_digests == Some(false),
            is_manual: env.mesh.is_manual(),
            mesh_created: env.live.created.parse().ok(),
        }),
        (None, Err(blocked)) => Err(unmet(blocked)),
        (None, Ok(_)) => Err(Blocked::waiting("needs a revision in force")),
    };
    Finished { output: PlanOutput { in_force, report }, outcome }
}

/// The revision in force. There is one also while a plan waits or the input is invalid.
pub(crate) fn in_force(plan: &Turn<PlanOutput>) -> Needed<'_, &InForce> {
    plan.gave(Some)?.in_force.as_ref()
}

/// The settings of the revision in force. With Plan switched off, those of the live spec.
pub(crate) fn settings<'a>(
    env: &Env<'_>,
    plan: &'a Turn<PlanOutput>,
) -> Needed<'a, SettingsInForce<'a>> {
    if plan.output.is_none() {
        let values = Cow::Owned(PlatformSettings::of(&env.mesh.spec));
        return Ok(SettingsInForce { values, are_reported: true });
    }
    let revision = &in_force(plan)?.revision;
    if revision.lost_settings.is_some() {
        return Err(&SETTINGS_LOST);
    }
    let are_reported = reported_number(env.mesh) == Some(shown_number(revision, env.mesh));
    Ok(SettingsInForce { values: Cow::Borrowed(&revision.content.settings), are_reported })
}

/// Deletes every revision, the newest last so that an older one is never the newest.
pub(crate) async fn tear_down(env: &Env<'_>) -> Result<(), Blocked> {
    let history = history(env, env.key()).await?;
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
    found: PlanFindings,
}

#[derive(Default)]
struct PlanFindings {
    report: PlanReport,
    rendered: Option<Arc<Rendered>>,
    /// A change is forbidden, has failed before, or waits for a version.
    is_withheld: bool,
    changing: BTreeSet<Key>,
    contested: ContestedObjects,
}

impl Planner<'_> {
    async fn decide(
        &mut self,
        kcp: Session<'_>,
        blueprint: Needed<'_, &Arc<Blueprint>>,
        resolutions: Needed<'_, &Arc<Resolutions>>,
    ) -> Outcome {
        let valid = blueprint.ok().map(Arc::as_ref);
        self.found.report.recovery = recover(
            self.env,
            kcp,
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
        let outcome = self.follow_input(blueprint.and_also(resolutions)).await;
        if let Some(blocked) = undone.err().filter(|_| self.revisions.next_number() == next) {
            Blocked::any_of([blocked].into_iter().chain(outcome.as_ref().err().cloned()))?;
        }
        outcome
    }

    async fn follow_input(
        &mut self,
        input: Needed<'_, (&Arc<Blueprint>, &Arc<Resolutions>)>,
    ) -> Outcome {
        if let Some(number) = self.env.mesh.spec.rollback_to {
            // Versions keep coming in meanwhile, so that removing the field makes one revision.
            let resolved = input.ok().map(|(it, resolutions)| self.take_versions(it, resolutions));
            self.follow_proposals(resolved.as_ref()).await?;
            return Ok(Done(format!(
                "spec.rollbackTo keeps revision {number} in force; edits wait until it is removed"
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
        let mut slips = Vec::new();
        for (component, slip) in blueprint.held_by_slips(in_force) {
            let blocked = Blocked::invalid(format!(
                "{component} is not changed until this is corrected: {slip}"
            ));
            self.env.components.report_blocked(&component, &blocked);
            self.found.is_withheld = true;
            slips.push(blocked);
        }
        // A plan that waits must stay in the condition, where `approve` looks for it.
        match outcome {
            Err(blocked) if blocked.reason == Reason::AwaitingApproval => Err(blocked),
            outcome => Blocked::any_of(slips.into_iter().chain(outcome.err())),
        }?;
        Ok(Done::default())
    }

    /// The input, on the versions that have been quiet for long enough.
    fn take_versions<'b>(
        &mut self,
        blueprint: &'b Arc<Blueprint>,
        resolutions: &'b Arc<Resolutions>,
    ) -> ResolvedInput<'b> {
        // A plan that waited before a restart already had its versions, and must keep its id. So
        // had the input that a rollback holds back.
        let was_held =
            was_awaiting_approval(self.env.mesh) || self.env.mesh.spec.rollback_to.is_some();
        let resumes = self.debouncer.is_none() && was_held;
        let settle_time =
            if resumes { Duration::ZERO } else { self.env.context.settings.settle_time };
        let debouncer = self.debouncer.get_or_insert_with(|| {
            let in_force = self.revisions.in_force.as_deref();
            let version =
                in_force.and_then(|it| it.version_in_force(self.env.mesh.status.as_ref()));
            VersionDebouncer::new(in_force.map(|revision| &revision.content), version)
                .after(in_force.and_then(|revision| revision.failed.as_ref()))
        });
        let artifacts = debouncer.follow(resolutions, settle_time, Instant::now());
        debouncer.follow_components((blueprint, resolutions), settle_time, Instant::now());
        if let Some(due) = debouncer.due() {
            self.env.wake_at(due);
        }
        let version = debouncer.platform_version();
        let (settling, awaiting_ocm) = Default::default();
        ResolvedInput { blueprint, resolutions, artifacts, version, settling, awaiting_ocm }
    }

    /// Records revisions until nothing is left, or what is left needs approval.
    async fn follow_proposals(
        &mut self,
        resolved: Option<&ResolvedInput<'_>>,
    ) -> Result<(), Blocked> {
        let (env, mesh) = (self.env, self.env.mesh);
        loop {
            let Proposal { change, version, gate, decision, rendered, held_by_rollback, settling } =
                self.propose(resolved).await?;
            let in_force = self.revisions.in_force.as_deref();
            (self.found.rendered, self.found.report.is_held_by_rollback) =
                (rendered, held_by_rollback.is_some());
            if let Some(rendered) = &self.found.rendered {
                check_first_revision(in_force, rendered)?;
            }
            match decision {
                Decision::Keep
                    if let (Gate::Failed(_), Some(failed)) =
                        (gate, in_force.and_then(|it| it.failed.as_ref())) =>
                {
                    let blocked = Blocked::waiting(plan_message::not_tried_again(failed));
                    self.found.is_withheld = true;
                    // What OCM is about to bring may be the fix.
                    self.found.report.stalled =
                        self.found.changing.is_empty().then(|| blocked.clone());
                    return Err(blocked);
                }
                Decision::Keep if !settling.is_empty() => {
                    self.found.is_withheld = true;
                    let components = some_of(settling, ", ");
                    return Err(Blocked::waiting(format!(
                        "the edit of {components} goes with the new version that OCM is resolving"
                    )));
                }
                Decision::Keep => {
                    self.found.report.version = version;
                    return Ok(());
                }
                Decision::Record(next) => self.revisions.append(env, next, self.progress).await?,
                Decision::Wait(_) if gate == Gate::Forbidden => {
                    self.found.is_withheld = true;
                    return Err(Blocked::invalid(plan_message::forbidden(&change, mesh)));
                }
                Decision::Wait(waiting) => {
                    report_components(env, &change);
                    let message =
                        plan_message::awaiting_approval(&change, waiting.hold, mesh, in_force);
                    self.found.report.waiting = Some(change);
                    return Err(Blocked::new(Reason::AwaitingApproval, message));
                }
            }
        }
    }

    /// The proposal, given what the cluster already has of the objects that it adds.
    async fn propose(&mut self, resolved: Option<&ResolvedInput<'_>>) -> Result<Proposal, Blocked> {
        let (env, history) = (self.env, &self.revisions.history);
        let (mesh, in_force, flags) =
            (env.mesh, self.revisions.in_force.as_deref(), &env.context.settings.kcp);
        let mut propose_with = |existing: &ExistingObjects| {
            propose(
                ProposalInput { mesh, resolved, in_force, history, existing, flags },
                self.cache,
            )
            .map_err(|error| Blocked::invalid(error.to_string()))
        };
        let whole = propose_with(&ExistingObjects::default())?;
        let (existing, contested) =
            existing_objects(env, &whole.change, (in_force, history)).await?;
        if mesh.spec.rollback_to.is_some() {
            // It is recorded only once, so what it left out would never come.
            let reinstalled = existing.reinstalled.iter().map(|(release, cause)| {
                Blocked::new(
                    Reason::Contested,
                    format!("{release} exists, and would be reinstalled because {cause}"),
                )
            });
            let blockers = contested.iter().map(|(_, it)| it.clone()).chain(reinstalled);
            Blocked::any_of(blockers).map_err(|it| it.about("the rollback waits"))?;
        }
        self.found.contested = contested;
        if existing.is_empty() { Ok(whole) } else { propose_with(&existing) }
    }
}

fn was_awaiting_approval(mesh: &PlatformMesh) -> bool {
    let condition = mesh.status.as_ref().and_then(|status| status.condition(ConditionType::Plan));
    condition.is_some_and(|it| it.reason == Reason::AwaitingApproval.as_str())
}

/// A first revision with nothing in it is not worth recording.
fn check_first_revision(in_force: Option<&Revision>, rendered: &Rendered) -> Result<(), Blocked> {
    let has_component = rendered.content.components.values().any(|it| !it.is_disabled);
    if in_force.is_some() || has_component || rendered.held.is_empty() {
        return Ok(());
    }
    let awaited = some_of(rendered.held.values().flatten(), ", ");
    Err(Blocked::waiting(format!("the first revision waits for the Resources {awaited}")))
}

fn report_components(env: &Env<'_>, change: &Assessment) {
    let report = |component: &Key, what: String| {
        let message = format!("{} {what}", change.plan.id);
        env.components.report(component, ComponentState::AwaitingApproval, &message);
    };
    for impact in change.impacts.iter().filter(|impact| impact.object.kind.is_release()) {
        let verb = if impact.type_ == ImpactType::Removal { "removes" } else { impact.verb() };
        report(&impact.object.key, format!("{verb} it{}", impact.detail()));
    }
    for release in change.additions().filter(|target| target.kind.is_release()) {
        report(&release.key, "adds it".into());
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
