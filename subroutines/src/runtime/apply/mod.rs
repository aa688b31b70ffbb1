//! The one place where controllers write to a cluster. The applier compares first, and bounds its
//! writes.

mod applier;
mod attempt;
mod breaker;
mod delta;
mod events;
mod foreign;
mod removal;
mod request;
mod secret;
mod status;
mod token;
mod writer;

pub(crate) use applier::{Applied, Applier, Mode};
pub(crate) use delta::{PendingWrite, WritePolicy};
pub(crate) use foreign::ForeignRefusal;
pub(crate) use status::Subject;

/// How many writes one pass has in flight.
pub const WRITE_CONCURRENCY: usize = 16;
