//! Everything that exists only for platforms that the Go operator has run.
//!
//! Once no such platform is left, delete this module and the calls that then fail to compile. The revision
//! format keeps `Cause::Takeover` and `Component::inherited`, so that stored revisions still open.

mod crd;
pub mod flags;
mod managers;
mod newer;
mod takeover;

pub use crd::plan_id_in_message;
pub(crate) use crd::{crd_warning, is_go_status_schema, revision_in_message, status_for_go_crd};
pub(crate) use managers::{
    has_reconciled, has_written, is_go_manager, is_go_provider_manager, is_go_provider_resource,
    is_old_role, made_for_profile, made_kubeconfig, may_have_created,
};
pub(crate) use newer::{is_renamed_service, keep_signing_config, unsupported_keys};
pub use takeover::WHY_A_PLAN_WAITS;
pub(crate) use takeover::{Claims, has_written_since, is_inherited, is_takeover, takeover_message};
