//! Which part of a change goes ahead, and which waits for approval.

use std::collections::BTreeSet;

use platform_mesh_api::{ApprovalMode, PlatformMesh};

use super::{Assessment, Impact, Plan, impacts};
use crate::model::content::{Cause, Content, Counts, FailedRollout, LostSettings, Revision, Start};
use crate::object::Key;
use crate::settings::KcpSettings;

/// More impacts than this at once look like a file that was cut short.
pub const MAX_ROUTINE_IMPACTS: usize = 3;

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
    pub(crate) version: Option<String>,
    pub(crate) split_from: Vec<Start>,
    pub(crate) added_since_split: BTreeSet<Key>,
    pub(crate) lost_settings: Option<LostSettings>,
    /// The approval that let it go ahead.
    pub(crate) approval: Option<String>,
    pub(crate) failed: Option<FailedRollout>,
}

impl Next {
    pub(crate) fn new(content: Content, cause: Cause, counts: Counts) -> Self {
        let (version, split_from, added_since_split, lost_settings, approval) = Default::default();
        Self {
            content,
            cause,
            counts,
            version,
            split_from,
            added_since_split,
            lost_settings,
            approval,
            failed: None,
        }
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
    /// It has many impacts, or one on every release.
    MassRemoval,
    /// It changes what the Go operator left.
    Takeover,
    /// The mode is Manual.
    Manual,
    /// It has an impact: it reinstalls, moves or removes a release, or revokes a kubeconfig.
    Removal,
}

/// What the input has and a change lacks, because it is unresolved or contested.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeftOut {
    Nothing,
    Components,
    /// A new component with `removal: Keep` or `Forbid`. A removal may yet turn out to be a move to it.
    ProtectedComponent,
}

pub(crate) fn decide_on(
    change: &Assessment,
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    left_out: LeftOut,
    flags: &KcpSettings,
) -> Decision {
    let next =
        |change: &Assessment, cause| Next::new(change.content.clone(), cause, change.plan.counts());
    if change.is_empty() {
        // That a takeover found no difference must be recorded, or the next edit would be held.
        let confirms =
            |base: &Revision| left_out == LeftOut::Nothing && base.content.has_inherited();
        // The order shows in no object, and a release may be waiting for what it no longer needs.
        let reorders = |base: &Revision| {
            !base.content.has_inherited() && base.content.differs_in_order_from(&change.content)
        };
        // The input no longer asks for what failed, so that can be forgotten.
        let reverts = |base: &Revision| left_out == LeftOut::Nothing && base.failed.is_some();
        if base.is_none_or(|base| confirms(base) || reorders(base) || reverts(base)) {
            return Decision::Record(next(change, Cause::Change));
        }
        return Decision::Keep;
    }
    if let Some(id) = approval_of(change, mesh, base) {
        let cause = Cause::Approval { plan: id.to_owned() };
        return Decision::Record(Next { approval: Some(id.to_owned()), ..next(change, cause) });
    }
    let Some(hold) = hold(mesh, base, change, left_out) else {
        return Decision::Record(next(change, Cause::Change));
    };
    if let Some(base) = base.filter(|_| hold == Hold::Removal) {
        let updates = change.updates_only(base, flags);
        if !updates.is_empty() && updates.impacts.is_empty() {
            let start = Start { number: base.number, content: base.content.digest() };
            let starts = [start].into_iter().chain(base.split_from.iter().copied());
            return Decision::Record(Next {
                split_from: starts.take(MAX_SPLITS).collect(),
                added_since_split: &base.added_since_split | &added_by(&updates, base, flags),
                lost_settings: base.lost_settings.clone(),
                ..next(&updates, Cause::Change)
            });
        }
    }
    Decision::Wait(Waiting { plan: change.plan.clone(), hold })
}

/// The releases and kubeconfigs that `updates` add, which are those that going back would take away.
fn added_by(updates: &Assessment, base: &Revision, flags: &KcpSettings) -> BTreeSet<Key> {
    let after = Revision { content: updates.content.clone(), lost_settings: None, ..base.clone() };
    impacts(&after, &base.content, flags).into_iter().map(|impact| impact.object.key).collect()
}

/// The id on `mesh` that approves `change`, if there is one.
pub(crate) fn approval_of<'a>(
    change: &Assessment,
    mesh: &'a PlatformMesh,
    base: Option<&Revision>,
) -> Option<&'a str> {
    // One commit reaches the profile and the PlatformMesh at two moments. If a part of its change
    // went ahead in between, its approval still counts for the rest.
    let has_named_all = |base: &&Revision| {
        !change.impacts.iter().any(|it| base.added_since_split.contains(&it.object.key))
    };
    let earlier = base.filter(has_named_all).into_iter().flat_map(|base| &base.split_from);
    let fits = |id: &&str| {
        *id == change.plan.id || earlier.clone().any(|start| start.plan_id(change.end) == *id)
    };
    mesh.approvals().find(fits).filter(|_| change.forbidden().next().is_none())
}

fn hold(
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    change: &Assessment,
    left_out: LeftOut,
) -> Option<Hold> {
    let approval = mesh.spec.approval.clone().unwrap_or_default();
    let components = base.map(|base| &base.content.components);
    let running = components.into_iter().flatten().filter(|(_, c)| c.release.is_some()).count();
    // A release that is only now adopted is not among them.
    let is_running =
        |it: &&Impact| base.is_some_and(|base| base.content.object(&it.object).is_some());
    let on_releases = change.impacts.iter().filter(is_running).count();
    let is_takeover = base.is_some_and(|b| b.cause == Cause::Takeover && b.content.has_inherited());
    let touches_inherited = change.plan.changes.iter().any(|change| {
        let entry = components.and_then(|components| components.get(&change.target.key));
        entry.is_some_and(|entry| entry.inherited)
    });
    let may_prune = approval.auto_prune
        && left_out != LeftOut::ProtectedComponent
        && change.forbidden().next().is_none();

    if change.impacts.len() > MAX_ROUTINE_IMPACTS || (on_releases > 0 && on_releases == running) {
        Some(Hold::MassRemoval)
    } else if is_takeover || touches_inherited {
        Some(Hold::Takeover)
    } else if approval.mode == Some(ApprovalMode::Manual) {
        Some(Hold::Manual)
    } else if !change.impacts.is_empty() && !may_prune {
        Some(Hold::Removal)
    } else {
        None
    }
}
