//! What every controller stands on. Nothing here knows a PlatformMesh, Flux or OCM.
//!
//! The dispatcher starts a worker for each object. In each pass a controller runs its chain of
//! subroutines, which read through the cache in [`cluster`] and write through the applier.

mod apply;
mod blocked;
mod chain;
pub mod cluster;
mod conclusion;
pub(crate) mod dispatcher;
mod event;
mod frame;
mod gauges;
pub(crate) mod metrics;
mod status;
mod worker;

pub use apply::WRITE_CONCURRENCY;
pub(crate) use apply::{
    Applied, Applier, ForeignRefusal, Mode, PendingWrite, Subject, WritePolicy,
};
pub(crate) use blocked::{Blocked, Category};
pub(crate) use chain::{Chain, Finished};
pub(crate) use conclusion::{
    Conclusion, Done, Outcome, as_stored, of_subroutines, ready, ready_labels,
};
pub(crate) use event::{Event, EventReason};
pub(crate) use frame::Frame;
pub use gauges::Gauges;
pub(crate) use gauges::{GaugeFamily, Sample};
pub(crate) use status::{StatusUpdate, stored_status};
pub use worker::Workers;
pub(crate) use worker::{PassResult, Work, without_permit};
