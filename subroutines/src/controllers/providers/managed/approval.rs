//! The approval of an edit that uninstalls or moves a chart.

use itertools::Itertools;
use platform_mesh_api::APPROVE_PLAN_ANNOTATION;
use platform_mesh_api::GuardedObject;

use crate::base::{Digest, some_of};
use crate::model::content::Doomed;
use crate::object::Live;
use crate::runtime::{Blocked, Category};

/// `Ok` if this `impact` of the ManagedProvider's spec is approved. `impact` begins with a verb.
///
/// The id stands for one impact in one generation. So the id approves no later edit, and no other chart
/// that OCM resolves later.
pub(super) fn check(provider: &Live, impact: &str) -> Result<(), Blocked> {
    check_as(provider, impact, impact)
}

/// The kubeconfig and all releases move to another cluster together, so one approval covers them all.
pub(super) fn check_move(provider: &Live, impact: &str) -> Result<(), Blocked> {
    check_as(provider, "a move", impact)
}

/// Like [`check`], for an impact that deletes these guarded `objects`.
pub(super) fn check_with(provider: &Live, impact: &str, objects: &[Doomed]) -> Result<(), Blocked> {
    // The objects go one by one, and the approval must last until the last release is gone.
    match some_of(objects.iter().map(|doomed| &doomed.object), ", ").as_str() {
        "" => check(provider, impact),
        objects => check_as(provider, impact, &format!("{impact} (which deletes {objects})")),
    }
}

/// `Ok` if the deletion of these very `kept` objects is approved.
pub(super) fn check_deletion(provider: &Live, kept: &[GuardedObject]) -> Result<(), Blocked> {
    let uids = kept.iter().filter_map(|object| object.uid.as_deref()).join(" ");
    check_as(
        provider,
        &uids,
        &format!("deletes {}, which the chart no longer has", some_of(kept, ", ")),
    )
}

fn check_as(provider: &Live, approved: &str, impact: &str) -> Result<(), Blocked> {
    let generation = provider.generation.to_be_bytes();
    let edit = Digest::of_parts([provider.uid.as_bytes(), &generation, approved.as_bytes()]);
    let id = format!("plan-{}", edit.short());
    if provider.annotation(APPROVE_PLAN_ANNOTATION).map(str::trim) == Some(&id) {
        return Ok(());
    }
    let message = format!(
        "{id} waits for approval: the plan {impact}; to approve the plan, annotate the ManagedProvider with \
         {APPROVE_PLAN_ANNOTATION}={id}"
    );
    Err(Blocked::new(Category::AwaitingApproval, message))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_approval_covers_only_the_impact_that_it_was_given_for() {
        let provider = |approval: &str| {
            let annotations = json!({APPROVE_PLAN_ANNOTATION: approval});
            Live::from_value(&json!({"metadata": {"name": "toys", "annotations": annotations}}))
                .unwrap()
        };
        let message = check(&provider(""), "uninstalls api").unwrap_err().message;
        let approved = provider(message.split(' ').next().unwrap());
        assert_eq!(check(&approved, "uninstalls api"), Ok(()));
        assert!(check(&approved, "reinstalls web").is_err());
    }
}
