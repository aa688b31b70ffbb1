//! Which part of a change goes ahead, and which waits for approval.

use std::collections::BTreeSet;

use platform_mesh_api::{ApprovalMode, PlatformMesh};

use super::{Impact, Plan, impacts};
use crate::model::content::{Cause, Revision, Start};
use crate::object::Key;
use crate::settings::KcpSettings;

/// More impacts than this at once look like a file that was cut short.
pub const MAX_ROUTINE_IMPACTS: usize = 3;

const MAX_SPLITS: usize = 10;

#[derive(Debug)]
pub enum Decision {
    Keep,
    /// `spec.rollbackTo` names this revision, which is in force.
    KeepRollback(i64),
    /// The plan needs no approval or has one, and becomes this revision.
    Record(Next),
    AwaitApproval {
        cause: ApprovalCause,
        /// The part of the plan that goes ahead meanwhile.
        updates: Option<Next>,
    },
    /// `removal: Forbid` rules out one of the plan's impacts.
    Forbid {
        /// The part of the plan that goes ahead all the same.
        updates: Option<Next>,
    },
    /// The revision of this number had the same content, failed, and was rolled back.
    FailedBefore(i64),
}

impl Decision {
    pub(super) fn withholding(plan: &Plan, cause: ApprovalCause, updates: Option<Next>) -> Self {
        match plan.forbidden().next() {
            Some(_) => Self::Forbid { updates },
            None => Self::AwaitApproval { cause, updates },
        }
    }
}

/// A revision that is yet to be recorded.
#[derive(Debug)]
pub struct Next {
    /// What the plan decides. Recording adds the number, and what follows from the cluster.
    pub(crate) draft: Box<Revision>,
    /// The approval that lets the revision go ahead.
    pub(crate) approval: Option<String>,
}

impl From<Revision> for Next {
    fn from(draft: Revision) -> Self {
        Self { draft: draft.into(), approval: None }
    }
}

impl Next {
    /// Whether an approval lets the revision go ahead.
    pub fn is_approved(&self) -> bool {
        self.approval.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApprovalCause {
    /// The plan has many impacts, or an impact on every release.
    ManyImpacts,
    /// The plan changes what the Go operator left.
    Takeover,
    Manual,
    /// The plan reinstalls, moves or removes a release, or revokes a kubeconfig.
    Impact,
    /// The plan deletes guarded objects that their releases have dropped.
    Deletion,
}

/// What the input has and a change lacks, because it is unresolved or contested.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeftOut {
    Nothing,
    Components,
    /// A new component to which a removed release may yet be moving.
    PossibleSuccessor,
}

pub(crate) fn decide(
    plan: &Plan,
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    left_out: LeftOut,
    flags: &KcpSettings,
) -> Decision {
    if plan.is_empty() {
        // That a takeover found no difference must be recorded, or the next edit would await approval.
        let confirms =
            |base: &Revision| left_out == LeftOut::Nothing && base.content.has_inherited();
        // The order shows in no object, and a release may be waiting for what it no longer needs.
        let reorders = |base: &Revision| {
            !base.content.has_inherited() && base.content.differs_in_order_from(&plan.content)
        };
        if !plan.withdrawn.is_empty() || base.is_none_or(|base| confirms(base) || reorders(base)) {
            return Decision::Record(plan.draft(Cause::Change).into());
        }
        return Decision::Keep;
    }
    if let Some(id) = approval_of(plan, mesh, base) {
        let cause = Cause::Approval { plan: id.to_owned() };
        return Decision::Record(Next {
            draft: plan.draft(cause).into(),
            approval: Some(id.into()),
        });
    }
    let Some(cause) = approval_cause(mesh, base, plan, left_out) else {
        return Decision::Record(plan.draft(Cause::Change).into());
    };
    let updates =
        base.filter(|_| cause == ApprovalCause::Impact).and_then(|base| updates(plan, base, flags));
    Decision::withholding(plan, cause, updates)
}

/// The decision on a plan of [`Plan::deleting`]. The revision that records the approval is otherwise `base` again.
pub(crate) fn decide_on_deletion(plan: &Plan, mesh: &PlatformMesh, base: &Revision) -> Decision {
    let Some(id) = mesh.approvals().find(|id| *id == plan.id) else {
        return Decision::AwaitApproval { cause: ApprovalCause::Deletion, updates: None };
    };
    let cause = mesh
        .spec
        .rollback_to
        .map_or(Cause::Approval { plan: id.into() }, |to| Cause::Rollback { to });
    let draft = Revision {
        version: base.version_in_force(mesh.status.as_ref()),
        failures: base.failures.clone(),
        lost_settings: base.lost_settings.clone(),
        ..plan.draft(cause)
    };
    Decision::Record(Next { draft: draft.into(), approval: Some(id.into()) })
}

/// The revision with only the plan's updates, if the plan has any.
fn updates(plan: &Plan, base: &Revision, flags: &KcpSettings) -> Option<Next> {
    let updates = plan.updates_only(base, flags);
    let start = Start { number: base.number, content: base.content.digest() };
    let starts = [start].into_iter().chain(base.split_from.iter().copied());
    (!updates.is_empty() && updates.impacts.is_empty()).then(|| {
        Next::from(Revision {
            split_from: starts.take(MAX_SPLITS).collect(),
            added_since_split: &base.added_since_split | &added_by(&updates, base, flags),
            lost_settings: base.lost_settings.clone(),
            ..updates.draft(Cause::Change)
        })
    })
}

/// The releases and kubeconfigs that `updates` add, and that going back to `base` would take away.
fn added_by(updates: &Plan, base: &Revision, flags: &KcpSettings) -> BTreeSet<Key> {
    let after = Revision { content: updates.content.clone(), lost_settings: None, ..base.clone() };
    impacts(&after, &base.content, flags).into_iter().map(|impact| impact.object.key).collect()
}

/// The id on `mesh` that approves `plan`, if there is one.
pub(super) fn approval_of<'a>(
    plan: &Plan,
    mesh: &'a PlatformMesh,
    base: Option<&Revision>,
) -> Option<&'a str> {
    // One commit reaches the profile and the PlatformMesh at two moments. If a part of the commit's change
    // went ahead in between, the commit's approval still counts for the rest.
    let has_named_all = |base: &&Revision| {
        !plan.impacts.iter().any(|i| base.added_since_split.contains(&i.object.key))
    };
    let earlier = base.filter(has_named_all).into_iter().flat_map(|base| &base.split_from);
    let fits =
        |id: &&str| *id == plan.id || earlier.clone().any(|start| start.plan_id(plan.end) == *id);
    mesh.approvals().find(fits).filter(|_| plan.forbidden().next().is_none())
}

fn approval_cause(
    mesh: &PlatformMesh,
    base: Option<&Revision>,
    plan: &Plan,
    left_out: LeftOut,
) -> Option<ApprovalCause> {
    let approval = mesh.spec.approval.clone().unwrap_or_default();
    let components = base.map(|base| &base.content.components);
    let running = components.into_iter().flatten().filter(|(_, c)| c.release.is_some()).count();
    // A release that is only now adopted does not count as running.
    let is_running =
        |i: &&Impact| base.is_some_and(|base| base.content.object(&i.object).is_some());
    let on_releases = plan.impacts.iter().filter(is_running).count();
    let is_takeover = base.is_some_and(|b| b.cause == Cause::Takeover && b.content.has_inherited());
    let touches_inherited = plan.changes.iter().any(|object| {
        let entry = components.and_then(|components| components.get(&object.target.key));
        entry.is_some_and(|entry| entry.inherited)
    });
    let may_prune = approval.auto_prune
        && left_out != LeftOut::PossibleSuccessor
        && plan.impacts.iter().all(|impact| {
            !impact.is_forbidden && impact.doomed.is_empty() && !impact.leaves_a_state_behind()
        });

    if plan.impacts.len() > MAX_ROUTINE_IMPACTS || (on_releases > 0 && on_releases == running) {
        Some(ApprovalCause::ManyImpacts)
    } else if is_takeover || touches_inherited {
        Some(ApprovalCause::Takeover)
    } else if approval.mode == Some(ApprovalMode::Manual) {
        Some(ApprovalCause::Manual)
    } else if !plan.impacts.is_empty() && !may_prune {
        Some(ApprovalCause::Impact)
    } else {
        None
    }
}
