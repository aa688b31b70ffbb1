//! What every controller stands on. Nothing here knows a PlatformMesh, Flux or OCM.
//!
//! The dispatcher starts a worker for each object. In each pass a controller runs its chain of
//! subroutines, which read through the cache in [`cluster`] and write through the applier.

pub(crate) mod apply;
mod blocked;
pub(crate) mod chain;
pub mod cluster;
pub(crate) mod conditions;
pub(crate) mod dispatcher;
mod gauges;
pub(crate) mod metrics;
pub(crate) mod status;
pub(crate) mod worker;

pub use apply::WRITE_CONCURRENCY;
pub(crate) use blocked::Blocked;
pub use gauges::Gauges;
pub(crate) use gauges::{GaugeFamily, Sample};
pub use worker::Workers;
