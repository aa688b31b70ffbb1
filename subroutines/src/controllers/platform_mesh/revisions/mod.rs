//! A PlatformMesh's revision Secrets.

mod annotation;
mod leftovers;
mod source_commit;

mod audit;
mod store;

pub(super) use annotation::{annotate, is_being_restored, reported_number, shown_number};
pub(super) use leftovers::with_uids;
pub(super) use store::{RevisionMemory, RevisionProgress, Revisions};
