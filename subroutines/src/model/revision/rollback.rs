//! Putting an earlier revision in force. That records a copy, so that the newest revision is always
//! the one in force.

use std::sync::Arc;

use platform_mesh_api::PlatformMesh;

use super::decide::approval_of;
use super::{Assessment, Decision, Hold, Impact, Next, Waiting};
use crate::model::content::{Cause, Revision};
use crate::settings::KcpSettings;

/// The change from `in_force` back to `target`, and what to do about it.
pub fn roll_back(
    target: Revision,
    in_force: Option<&Revision>,
    mesh: &PlatformMesh,
    flags: &KcpSettings,
) -> (Assessment, Decision) {
    let Revision { number, version, mut content, mut lost_settings, .. } = target;
    content.set_inherited(false);
    if let Some(in_force) = in_force {
        // Going back must not lift a protection that was added since.
        for (key, component) in &mut content.components {
            let policy = in_force.content.namesake(key).map(|it| it.removal);
            if let Some(policy) = policy.filter(|policy| *policy > component.removal) {
                Arc::make_mut(component).removal = policy;
            }
        }
        // A disabled entry's `Keep` was about a release that is long gone.
        content.components.retain(|_, component| !component.is_disabled);
        if lost_settings.is_some() {
            content.settings = in_force.content.settings.clone();
            lost_settings = in_force.lost_settings.clone();
        }
    }
    let mut change = Assessment::new(in_force, &content, flags);
    if lost_settings.is_some() {
        change.impacts.retain(|impact| impact.object.kind.is_release());
    }

    let approval = approval_of(&change, mesh, in_force).map(str::to_owned);
    // A plan with a forbidden impact has no approval.
    let decision = if approval.is_none() && change.impacts.iter().any(Impact::holds_a_rollback) {
        Decision::Wait(Waiting { plan: change.plan.clone(), hold: Hold::Removal })
    } else {
        let cause = Cause::Rollback { to: number };
        let next = Next::new(change.content.clone(), cause, change.plan.counts());
        Decision::Record(Next { version, lost_settings, approval, ..next })
    };
    (change, decision)
}
