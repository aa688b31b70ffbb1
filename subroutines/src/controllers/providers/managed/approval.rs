//! The approval of an edit that uninstalls or moves a chart.

use platform_mesh_api::{APPROVE_PLAN_ANNOTATION, Reason};

use crate::base::digest::Digest;
use crate::object::Live;
use crate::runtime::Blocked;

/// `Ok` if the ManagedProvider's spec is approved as it is now. `impact` begins with a verb.
///
/// The id stands for one generation. So it lasts while the edit is carried out, an annotation does not
/// change it, and it approves no later edit.
pub(super) fn check(provider: &Live, impact: &str) -> Result<(), Blocked> {
    let edit = Digest::of_parts([provider.uid.as_bytes(), &provider.generation.to_be_bytes()]);
    let id = format!("plan-{}", edit.short());
    if provider.annotation(APPROVE_PLAN_ANNOTATION).map(str::trim) == Some(&id) {
        return Ok(());
    }
    let message = format!(
        "{id} waits for approval: it {impact}; to approve it, annotate the ManagedProvider with \
         {APPROVE_PLAN_ANNOTATION}={id}"
    );
    Err(Blocked::new(Reason::AwaitingApproval, message))
}
