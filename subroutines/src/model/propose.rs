//! From the input to a proposal: the plan, and whether the plan may go ahead.
//!
//! The controller acts on the result and `plan` prints it.

use crate::model::rollout::held_moves;
use platform_mesh_api::GuardedObject;
use std::collections::BTreeSet;
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::content::{Content, FailedRollout, Revision};
use super::owner::ExistingObjects;
use super::proposal_cache::RenderCache;
use super::render::Rendered;
use super::resolved_input::ResolvedInput;
use super::revision::{
    Decision, History, LeftOut, Plan, TooLarge, Unreadable, decide, decide_on_deletion, deletable,
    pack, roll_back,
};
use crate::model::content::Cause;
use crate::model::rollout::{begin, keep_out};
use crate::object::Key;
use crate::settings::KcpSettings;

/// Everything that a proposal depends on.
#[derive(Clone, Copy)]
pub(crate) struct ProposalInput<'a> {
    /// The PlatformMesh gives the approval settings and `spec.rollbackTo`.
    pub mesh: &'a PlatformMesh,
    /// `None` while the input is invalid. Only a rollback can do without a valid input.
    pub resolved: Option<&'a ResolvedInput<'a>>,
    pub in_force: Option<&'a Revision>,
    /// The revisions that a rollback can go to.
    pub history: &'a History,
    /// The flags give the namespace of some kubeconfigs.
    pub flags: &'a KcpSettings,
}

pub struct Proposal {
    /// The whole change from the revision in force.
    pub plan: Arc<Plan>,
    /// The version of the platform's own OCM component after the plan, if that is known.
    pub version: Option<String>,
    pub decision: Decision,
    /// The desired state; `None` for a rollback.
    pub rendered: Option<Arc<Rendered>>,
    /// While a rollback is in force: what has changed in the input since the rollback began.
    pub held_by_rollback: Option<Arc<Plan>>,
    /// The components whose edit is not in the change, because it is to go with their next version.
    pub(crate) settling: BTreeSet<Key>,
    /// The components whose moves are not in the change, because a move would bring what has failed.
    pub held_moves: BTreeSet<Key>,
    /// The failed rollouts whose content the input still asks for, and that the plan keeps out.
    pub failures: Vec<FailedRollout>,
}

impl Proposal {
    /// Once the input asks for nothing that could go ahead or be approved, the deletion of the `kept` objects follows.
    pub(crate) fn or_deleting(self, kept: &[GuardedObject], input: ProposalInput<'_>) -> Self {
        let is_at_rest = matches!(
            self.decision,
            Decision::Keep | Decision::KeepRollback(_) | Decision::FailedBefore(_)
        ) && self.settling.is_empty();
        let Some(in_force) = input.in_force.filter(|_| is_at_rest) else { return self };
        let dropped =
            deletable(kept, in_force, input.resolved.map(|resolved| &**resolved.blueprint));
        if dropped.is_empty() {
            return self;
        }
        let plan = Plan::deleting(in_force, &dropped);
        Self {
            decision: decide_on_deletion(&plan, input.mesh, in_force),
            plan: plan.into(),
            ..self
        }
    }

    /// Whether a revision can hold what would be in force afterwards, with its components' records.
    pub fn check_size(
        &self,
        mesh: &PlatformMesh,
        in_force: Option<&Revision>,
        flags: &KcpSettings,
    ) -> Result<(), TooLarge> {
        let mut draft =
            Revision { failures: self.failures.clone(), ..self.plan.draft(Cause::Change) };
        begin(mesh, in_force, &mut draft, flags);
        // A revision that is too large with these entries is stored without them.
        draft.last_good.clear();
        pack(&draft).map(drop)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ProposalError {
    /// There is neither a valid input nor a rollback.
    #[error("a new revision needs a valid input")]
    NoInput,
    /// `spec.rollbackTo` names a missing revision. The list has the revisions that are on record.
    #[error("spec.rollbackTo: there is no revision {0}; {known}", known = listed(.1))]
    UnknownRevision(i64, Vec<i64>),
    /// `spec.rollbackTo` names this revision, which does not open.
    #[error("spec.rollbackTo: revision {0} cannot be used: {1}")]
    UnreadableRevision(i64, Unreadable),
}

fn listed(numbers: &[i64]) -> String {
    if numbers.is_empty() {
        return "none is on record. Restore the revision Secrets, or remove spec.rollbackTo to \
            install what the input describes"
            .into();
    }
    let numbers: Vec<String> = numbers.iter().map(i64::to_string).collect();
    format!("the known ones are {}", numbers.join(", "))
}

/// `existing` is what the cluster has of [`Plan::additions`], which a call with an empty `existing` yields.
/// `cache` only saves work: an empty cache gives the same proposal.
pub(crate) fn propose(
    input: ProposalInput<'_>,
    existing: &ExistingObjects,
    cache: &mut RenderCache,
) -> Result<Proposal, ProposalError> {
    let ProposalInput { mesh, resolved, in_force, flags, .. } = input;
    if let Some(number) = mesh.spec.rollback_to {
        return propose_rollback(number, input, existing, cache);
    }
    let resolved = resolved.ok_or(ProposalError::NoInput)?;
    let cached = cache.render(resolved, in_force);
    let (rendered, mut plan) = (cached.rendered.clone(), cached.plan(in_force, flags));
    if !existing.storage_namespaces.is_empty() {
        plan = Arc::unwrap_or_clone(plan).storing_in(&existing.storage_namespaces).into();
    }
    let settling = settling_in(&plan, resolved, in_force);
    let slipped = resolved.blueprint.held_by_slips(in_force.map(|revision| &revision.content));
    let mut withheld: BTreeSet<Key> = existing.contested.keys().map(|o| o.key.clone()).collect();
    let held_moves = in_force.map(|base| held_moves(mesh, base, &plan)).unwrap_or_default();
    withheld.extend(settling.iter().chain(&held_moves).cloned().chain(slipped.into_keys()));
    if !withheld.is_empty() {
        plan = plan.without(in_force, &withheld, flags).into();
    }
    withheld.extend(rendered.held.keys().cloned());
    let (asked, mut failures) = (plan.clone(), Vec::new());
    if let Some(base) = in_force.filter(|base| !base.failures.is_empty()) {
        let content;
        (content, failures) = keep_out(mesh, base, &plan.content, &withheld);
        if !failures.is_empty() {
            plan = Plan::new(in_force, &content, flags).into();
        }
    }
    if !existing.reinstalled.is_empty() {
        plan = Arc::unwrap_or_clone(plan).reinstalling(&existing.reinstalled).into();
    }

    if !existing.guarded.is_empty() {
        plan = Arc::unwrap_or_clone(plan).listing(&existing.guarded).into();
    }
    // A contested component may wait for the very removal, so only its protection holds the removal back.
    let may_succeed = |key: &Key| {
        let is_unresolved = rendered.held.contains_key(key) || settling.contains(key);
        let spec = resolved.blueprint.components.get(key);
        !plan.content.components.contains_key(key)
            && spec.is_some_and(|spec| is_unresolved || !spec.removal.is_default())
    };
    let left_out = if withheld.iter().any(may_succeed) {
        LeftOut::PossibleSuccessor
    } else if withheld.is_empty() {
        LeftOut::Nothing
    } else {
        LeftOut::Components
    };
    let mut decision = decide(&plan, mesh, in_force, left_out, flags);
    let pinned = mesh.spec.pinned_version.clone().filter(|_| !mesh.spec.pins.is_empty());
    let mut version = pinned.or_else(|| resolved.version.clone());
    if let Some(base) = in_force.filter(|base| !base.failures.is_empty()) {
        decision = with_failures(decision, base, &plan, &failures);
        if keeps_versions_out(&failures, &asked.content, &plan.content) {
            version.clone_from(&base.version);
        }
    }
    match &mut decision {
        Decision::Record(next)
        | Decision::AwaitApproval { updates: Some(next), .. }
        | Decision::Forbid { updates: Some(next) } => {
            next.draft.version.clone_from(&version);
            next.draft.failures.clone_from(&failures);
        }
        // With nothing else to show, the plan shows what `retry` would send out.
        Decision::FailedBefore(_) => plan = asked,
        _ => {}
    }
    Ok(Proposal {
        plan,
        version,
        decision,
        rendered: Some(rendered),
        held_by_rollback: None,
        settling,
        held_moves,
        failures,
    })
}

/// The `decision` on `plan`, given that of the failures of `base` only these are `standing`.
fn with_failures(
    mut decision: Decision,
    base: &Revision,
    plan: &Plan,
    standing: &[FailedRollout],
) -> Decision {
    match (&mut decision, standing.last()) {
        (Decision::Keep, _) if base.failures != standing => {
            return Decision::Record(plan.draft(Cause::Change).into());
        }
        (Decision::Keep, Some(failure)) => return Decision::FailedBefore(failure.rollout()),
        (Decision::AwaitApproval { updates, .. } | Decision::Forbid { updates }, _) => {
            // What was undone with a component must not go out again ahead of that component's correction.
            let has_failed = |key: &Key| {
                base.failures.iter().any(|failure| {
                    failure.components.get(key).is_some_and(|undone| undone.is_culprit)
                })
            };
            updates.take_if(|_| plan.impacts.iter().any(|impact| has_failed(&impact.object.key)));
        }
        _ => {}
    }
    decision
}

/// Whether `content` lacks a chart or an image that the input has `asked` for, and so is of an earlier version.
fn keeps_versions_out(failures: &[FailedRollout], asked: &Content, content: &Content) -> bool {
    failures.iter().flat_map(FailedRollout::kept_back).any(|key| {
        asked
            .enabled(key)
            .zip(content.enabled(key))
            .is_some_and(|(asked, kept)| !asked.has_versions_of(kept))
    })
}

/// The components that `plan` edits or adds, and that wait for a version which OCM is resolving.
fn settling_in(
    plan: &Plan,
    resolved: &ResolvedInput<'_>,
    in_force: Option<&Revision>,
) -> BTreeSet<Key> {
    let Some(in_force) = in_force else { return BTreeSet::new() };
    let waits = |key: &&Key| {
        resolved.awaiting_ocm.contains(key)
            || (resolved.settling.contains(key) && in_force.content.components.contains_key(key))
    };
    plan.changes.iter().map(|object| &object.target.key).filter(waits).cloned().collect()
}

fn propose_rollback(
    number: i64,
    ProposalInput { mesh, resolved, in_force, history, flags, .. }: ProposalInput<'_>,
    existing: &ExistingObjects,
    cache: &mut RenderCache,
) -> Result<Proposal, ProposalError> {
    let is_target = |head: &&Revision| head.number == number || head.copy_of() == Some(number);
    if let Some(head) = in_force.filter(is_target) {
        let held = |input| cache.render(input, in_force).held_by_rollback(head, history, flags);
        return Ok(Proposal {
            plan: Plan::none(head).into(),
            version: head.version.clone(),
            decision: Decision::KeepRollback(number),
            rendered: None,
            held_by_rollback: resolved.and_then(held),
            settling: BTreeSet::new(),
            held_moves: BTreeSet::new(),
            failures: Vec::new(),
        });
    }
    let target = match history.open(number) {
        Some(Ok(revision)) => revision,
        Some(Err(why)) => return Err(ProposalError::UnreadableRevision(number, why)),
        None => return Err(ProposalError::UnknownRevision(number, history.numbers().collect())),
    };
    let version = target.version.clone();
    let (plan, decision) = roll_back(&target, in_force, mesh, flags, &existing.guarded);
    Ok(Proposal {
        plan: plan.into(),
        version,
        decision,
        rendered: None,
        held_by_rollback: None,
        settling: BTreeSet::new(),
        held_moves: BTreeSet::new(),
        failures: Vec::new(),
    })
}
