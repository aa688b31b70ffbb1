//! What the status says about a plan that cannot go ahead.

use crate::object::Key;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

use itertools::Itertools;
use platform_mesh_api::{ImpactType, PlatformMesh};

use crate::base::{clipped, some_of};
use crate::go_operator;
use crate::model::content::{FailedRollout, Revision};
use crate::model::revision::{ApprovalCause, Impact, Plan};

pub(super) fn awaiting_approval(
    plan: &Plan,
    cause: ApprovalCause,
    mesh: &PlatformMesh,
    in_force: Option<&Revision>,
) -> String {
    let mut parts = vec![format!("{} waits for approval: {}", plan.id, plan.counts())];
    match in_force {
        Some(revision) if revision.lost_settings.is_some() => {
            parts[0] += ", and the exposure, kcp and wait settings, because the settings in force were lost";
        }
        Some(_) if plan.settings.is_some() => {
            parts[0] += ", and new exposure, kcp or wait settings"
        }
        _ => {}
    }
    parts.extend(sentences(plan.impacts.iter()).map(|sentence| format!("the plan {sentence}")));
    if !plan.policies.is_empty() {
        let policies = plan.policies.iter().map(|(key, _, new)| format!("{key} to {new:?}"));
        parts.push(format!("the plan sets the removal policy of {}", some_of(policies, ", ")));
    }
    if !plan.safeguards.is_empty() {
        let changes = plan.safeguards.iter();
        let changes = changes.map(|it| format!("`{}` of {} to {}", it.key, it.component, it.after));
        parts.push(format!("the plan sets {}", some_of(changes, ", ")));
    }
    let removes = plan.impacts.iter().any(|impact| impact.type_ == ImpactType::Removal);
    match (cause, mesh.spec.rollback_to) {
        (_, Some(number)) => parts.push(format!("the plan is the rollback to revision {number}")),
        (ApprovalCause::ManyImpacts, _) if removes => {
            parts.push("so many removals may mean that a file was cut short".into());
        }
        (ApprovalCause::Takeover, _) => parts.push(go_operator::WHY_A_PLAN_WAITS.into()),
        (
            ApprovalCause::ManyImpacts
            | ApprovalCause::Manual
            | ApprovalCause::Impact
            | ApprovalCause::Deletion,
            _,
        ) => {}
    }
    // A used approval may stay in the file.
    if let Some(stale) = mesh.approvals().find(|id| in_force.is_none_or(|old| !old.has_used(id))) {
        let stale = clipped(stale.to_owned(), 40);
        parts.push(format!("the approval {stale:?} is stale and applies nothing"));
    }
    parts.join("; ")
}

pub(super) fn awaiting_deletion(plan: &Plan) -> String {
    let objects = some_of(plan.dropped_objects(), ", ");
    format!(
        "{} waits for approval: the plan deletes {objects}, which no chart has any more",
        plan.id
    )
}

/// `None` unless the revision in force keeps the content of a failed rollout out.
pub(super) fn not_tried_again(in_force: &Revision) -> Option<String> {
    let describe = |failure @ FailedRollout { message, stayed, .. }: &FailedRollout| {
        let revision = failure.rollout();
        let stayed = some_of(stayed.iter().map(Key::name), ", ");
        let exceptions =
            if stayed.is_empty() { stayed } else { format!(" (no way back for {stayed})") };
        format!(
            "revision {revision} has failed{exceptions}, and is tried again only after a change of what has failed or `retry`: {message}"
        )
    };
    Some(some_of(in_force.failures.iter().rev().map(describe), "; "))
        .filter(|text| !text.is_empty())
}

pub(super) fn held_moves(components: &BTreeSet<Key>) -> String {
    format!(
        "the move of {} waits, because it would bring what has failed; correct the failure, or pin the components",
        some_of(components, ", ")
    )
}

pub(super) fn forbidden(plan: &Plan, mesh: &PlatformMesh) -> String {
    let subject = if mesh.spec.rollback_to.is_some() { "the rollback" } else { "the input" };
    let impacts = sentences(plan.forbidden()).join(", and ");
    format!(
        "{subject} {impacts}, which `removal: Forbid` rules out; revert that, or first set \
         `removal: Uninstall` in an edit of its own"
    )
}

/// One sentence for each verb, so that a few impacts of each sort are named however many there are.
fn sentences<'a>(impacts: impl Iterator<Item = &'a Impact>) -> impl Iterator<Item = String> {
    let mut by_verb = BTreeMap::<_, Vec<_>>::new();
    for impact in impacts {
        by_verb.entry(impact.verb()).or_default().push(format!(
            "{}{}",
            impact.object.key,
            impact.detail()
        ));
    }
    by_verb.into_iter().rev().map(|(verb, objects)| format!("{verb} {}", some_of(objects, ", ")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::revision::tests::{desired, mesh, revision};

    #[test]
    fn a_waiting_plan_names_what_it_uninstalls_and_a_stale_approval_but_no_used_one() {
        let mut in_force = revision(1, desired(&["a", "b"], 1).content);
        let plan = Plan::new(Some(&in_force), &desired(&["a"], 1).content, &Default::default());
        let mesh = mesh(json!({"approvePlan": "plan-old"}));
        let plain = format!(
            "{} waits for approval: {}; the plan uninstalls home/b",
            plan.id,
            plan.counts()
        );
        assert_eq!(
            awaiting_approval(&plan, ApprovalCause::Impact, &mesh, Some(&in_force)),
            format!("{plain}; the approval \"plan-old\" is stale and applies nothing")
        );
        in_force.used_approvals.push("plan-old".into());
        assert_eq!(awaiting_approval(&plan, ApprovalCause::Impact, &mesh, Some(&in_force)), plain);
    }
}
