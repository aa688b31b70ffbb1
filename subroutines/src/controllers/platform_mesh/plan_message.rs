//! What the status says about a plan that cannot go ahead.

use std::collections::BTreeMap;

use platform_mesh_api::{ImpactType, PlatformMesh};

use crate::base::text::{clipped, some_of};
use crate::go_operator;
use crate::model::content::{FailedRollout, Revision};
use crate::model::revision::{Assessment, Hold, Impact};

pub(super) fn awaiting_approval(
    change: &Assessment,
    hold: Hold,
    mesh: &PlatformMesh,
    in_force: Option<&Revision>,
) -> String {
    let plan = &change.plan;
    let mut parts = vec![format!("{} waits for approval: {}", plan.id, plan.counts())];
    match in_force {
        Some(revision) if revision.lost_settings.is_some() => {
            parts[0] += ", and the exposure, kcp and wait settings, as those in force were lost";
        }
        Some(_) if plan.settings.is_some() => {
            parts[0] += ", and new exposure, kcp or wait settings"
        }
        _ => {}
    }
    parts.extend(sentences(change.impacts.iter()).map(|it| format!("it {it}")));
    if !change.policies.is_empty() {
        let policies = change.policies.iter().map(|(key, _, new)| format!("{key} to {new:?}"));
        parts.push(format!("it sets the removal policy of {}", some_of(policies, ", ")));
    }
    let removes = change.impacts.iter().any(|impact| impact.type_ == ImpactType::Removal);
    match (hold, mesh.spec.rollback_to) {
        (_, Some(number)) => parts.push(format!("it is the rollback to revision {number}")),
        (Hold::MassRemoval, _) if removes => {
            parts.push("so many removals may mean that a file was cut short".into());
        }
        (Hold::Takeover, _) => parts.push(go_operator::WHY_A_PLAN_WAITS.into()),
        (Hold::MassRemoval | Hold::Manual | Hold::Removal, _) => {}
    }
    // A used approval may stay in the file.
    if let Some(stale) = mesh.approvals().find(|id| in_force.is_none_or(|it| !it.has_used(id))) {
        let stale = clipped(stale.to_owned(), 40);
        parts.push(format!("the approval {stale:?} is stale and applies nothing"));
    }
    parts.join("; ")
}

pub(super) fn not_tried_again(FailedRollout { revision, message, .. }: &FailedRollout) -> String {
    format!(
        "revision {revision} has failed and is rolled back, and is tried again only after an edit, a new \
         version or `retry`: {message}"
    )
}

pub(super) fn forbidden(change: &Assessment, mesh: &PlatformMesh) -> String {
    let subject = if mesh.spec.rollback_to.is_some() { "the rollback" } else { "the input" };
    let impacts = Vec::from_iter(sentences(change.forbidden())).join(", and ");
    format!(
        "{subject} {impacts}, which `removal: Forbid` rules out; revert that, or first set \
         `removal: Uninstall` in an edit of its own"
    )
}

/// One for each verb, so that a few of each sort are named however many there are.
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
        let change =
            Assessment::new(Some(&in_force), &desired(&["a"], 1).content, &Default::default());
        let mesh = mesh(json!({"approvePlan": "plan-old"}));
        let plain = format!(
            "{} waits for approval: {}; it uninstalls home/b",
            change.plan.id,
            change.plan.counts()
        );
        assert_eq!(
            awaiting_approval(&change, Hold::Removal, &mesh, Some(&in_force)),
            format!("{plain}; the approval \"plan-old\" is stale and applies nothing")
        );
        in_force.used_approvals.push("plan-old".into());
        assert_eq!(awaiting_approval(&change, Hold::Removal, &mesh, Some(&in_force)), plain);
    }
}
