//! Putting an earlier revision in force. A rollback records a copy, so that the newest revision is always the
//! one in force.

use std::collections::BTreeMap;
use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::decide::approval_of;
use super::{ApprovalCause, Decision, Impact, Next, Plan};
use crate::model::content::{Cause, Doomed, Revision};
use crate::object::ObjectRef;
use crate::settings::KcpSettings;

/// The change from `in_force` back to `target`, and what to do about it.
/// `guarded` has the guarded objects of the releases that the change uninstalls.
pub(crate) fn roll_back(
    target: &Revision,
    in_force: Option<&Revision>,
    mesh: &PlatformMesh,
    flags: &KcpSettings,
    guarded: &BTreeMap<ObjectRef, Vec<Doomed>>,
) -> (Plan, Decision) {
    // A component that never had its turn under the target goes back to what it had then.
    let Revision { number, version, mut content, mut lost_settings, .. } =
        target.given().into_owned();
    content.set_inherited(false);
    if let Some(in_force) = in_force {
        // Going back must not lift a protection that was added since.
        for (key, component) in &mut content.components {
            let policy = in_force.content.namesake(key).map(|c| c.removal);
            if let Some(policy) = policy.filter(|policy| *policy > component.removal) {
                Arc::make_mut(component).removal = policy;
            }
            if in_force.content.enabled(key).is_some_and(|now| now.never_goes_back) {
                Arc::make_mut(component).never_goes_back = true;
            }
            if let Some(now) =
                in_force.content.enabled(key).filter(|now| now.protect != component.protect)
            {
                Arc::make_mut(component).protect = component.protect.widened_by(&now.protect);
            }
        }
        // A disabled entry's `Keep` was about a release that is long gone.
        content.components.retain(|_, component| !component.is_disabled);
        if lost_settings.is_some() {
            content.settings = in_force.content.settings.clone();
            lost_settings = in_force.lost_settings.clone();
        }
    }
    let mut plan = Plan::new(in_force, &content, flags).listing(guarded);
    if lost_settings.is_some() {
        plan.impacts.retain(|impact| impact.object.kind.is_release());
    }

    let approval = approval_of(&plan, mesh, in_force).map(str::to_owned);
    // A plan with a forbidden impact has no approval.
    let decision =
        if approval.is_none() && plan.impacts.iter().any(Impact::needs_approval_in_a_rollback) {
            Decision::withholding(&plan, ApprovalCause::Impact, None)
        } else {
            let failures = in_force
                .iter()
                .flat_map(|old| &old.failures)
                .filter(|failure| !(failure.rollout()..=failure.revision).contains(&number))
                .cloned()
                .collect();
            let draft = Revision {
                version,
                lost_settings,
                failures,
                ..plan.draft(Cause::Rollback { to: number })
            };
            Decision::Record(Next { draft: draft.into(), approval })
        };
    (plan, decision)
}
