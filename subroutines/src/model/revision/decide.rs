//! Which part of a change goes ahead, and which waits for approval.

use platform_mesh_api::{ApprovalMode, PlatformMesh};

use super::Plan;
use crate::model::argo::project::widened_project;
use crate::model::content::{Cause, Content, Counts, Revision, Start};
use crate::model::render::Rendered;

/// Removing more releases than this at once looks like a file that was cut short.
const MAX_ROUTINE_REMOVALS: usize = 3;

const MAX_SPLITS: usize = 10;

/// What to do about the difference between the revision in force and what is desired.
#[derive(Debug)]
pub enum Decision {
    /// There is none.
    Keep,
    /// Record this as the next revision. If it is only a part of what is desired, deciding again
    /// from there gives the plan for the rest.
    Record(Next),
    /// Nothing moves until the plan is approved.
    Wait(Waiting),
}

/// A revision that is yet to be recorded.
#[derive(Debug)]
pub struct Next {
    /// What it holds.
    pub content: Content,
    /// Why it is recorded.
    pub cause: Cause,
    /// What it changes.
    pub counts: Counts,
    pub(crate) split_from: Vec<Start>,
}

impl Next {
    pub(crate) fn new(content: Content, cause: Cause, counts: Counts) -> Self {
        Self { content, cause, counts, split_from: Vec::new() }
    }
}

/// A plan that needs approval.
#[derive(Clone, Debug)]
pub struct Waiting {
    /// The plan.
    pub plan: Plan,
    /// Why it needs it.
    pub hold: Hold,
}

/// Why a plan needs approval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// It removes many releases, or all of them.
    MassRemoval,
    /// It changes what the Go operator left.
    Takeover,
    /// The mode is Manual.
    Manual,
    /// It removes a release.
    Removal,
}

/// Decides by the approval settings of `mesh`.
pub fn decide(mesh: &PlatformMesh, base: Option<&Revision>, rendered: &Rendered) -> Decision {
    decide_on(&Plan::new(base, &rendered.content), mesh, base, rendered)
}

/// Like [`decide`], where the `plan` from `base` to `rendered` is at hand.
pub(crate) fn decide_on(
    plan: &Plan,
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    rendered: &Rendered,
) -> Decision {
    let desired = &rendered.content;
    let record = |content, cause, counts| Decision::Record(Next::new(content, cause, counts));
    if plan.is_empty() {
        // That a takeover found no difference must be recorded, or the next edit would be held.
        let confirms = |base: &Revision| rendered.held.is_empty() && base.content.has_inherited();
        // The order shows in no object, and a release may be waiting for what it no longer needs.
        let reorders = |base: &Revision| {
            !base.content.has_inherited() && base.content.differs_in_order_from(desired)
        };
        if base.is_none_or(|base| confirms(base) || reorders(base)) {
            return record(desired.clone(), Cause::Change, Counts::default());
        }
        return Decision::Keep;
    }
    // One commit reaches the profile and the PlatformMesh at two moments. If a part of its change
    // went ahead in between, its approval still counts for the rest.
    let earlier = base.into_iter().flat_map(|base| &base.split_from);
    let fits =
        |id: &&str| *id == plan.id || earlier.clone().any(|start| start.plan_id(desired) == *id);
    if let Some(id) = mesh.approvals().find(fits) {
        return record(desired.clone(), Cause::Approval { plan: id.to_owned() }, plan.counts());
    }
    let Some(hold) = hold(mesh, base, plan) else {
        return record(desired.clone(), Cause::Change, plan.counts());
    };
    if let Some(base) = base.filter(|_| hold == Hold::Removal) {
        let rest = without_removals(&base.content, desired, plan);
        let partial = Plan::new(Some(base), &rest);
        if !partial.is_empty() {
            let start = Start { number: base.number, content: base.content.digest() };
            let split_from = [start].into_iter().chain(earlier.copied()).take(MAX_SPLITS).collect();
            return Decision::Record(Next {
                split_from,
                ..Next::new(rest, Cause::Change, partial.counts())
            });
        }
    }
    Decision::Wait(Waiting { plan: plan.clone(), hold })
}

fn hold(mesh: &PlatformMesh, base: Option<&Revision>, plan: &Plan) -> Option<Hold> {
    let approval = mesh.spec.approval.clone().unwrap_or_default();
    let components = base.map(|base| &base.content.components);
    let running = components.into_iter().flatten().filter(|(_, c)| c.release.is_some()).count();
    let removed = plan.removed_releases().count();
    let is_takeover = base.is_some_and(|b| b.cause == Cause::Takeover && b.content.has_inherited());
    let touches_inherited = plan.changes.iter().any(|change| {
        let entry = components.and_then(|components| components.get(&change.target.key));
        entry.is_some_and(|entry| entry.inherited)
    });

    if removed > MAX_ROUTINE_REMOVALS || (removed > 0 && removed == running) {
        Some(Hold::MassRemoval)
    } else if is_takeover || touches_inherited {
        Some(Hold::Takeover)
    } else if approval.mode == Some(ApprovalMode::Manual) {
        Some(Hold::Manual)
    } else if removed > 0 && !approval.auto_prune {
        Some(Hold::Removal)
    } else {
        None
    }
}

/// `desired`, except that each component whose release it removes stays as it is.
fn without_removals(base: &Content, desired: &Content, plan: &Plan) -> Content {
    let mut rest = desired.clone();
    let kept = plan.removed_releases().filter_map(|key| base.components.get_key_value(key));
    rest.components.extend(kept.map(|(key, entry)| (key.clone(), entry.clone())));
    rest.project = widened_project(desired.project.as_ref(), base.project.as_ref());
    rest
}
