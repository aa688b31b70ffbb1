//! The one place where controllers write to a cluster. It compares first, and its writes are
//! bounded.

mod applier;
mod breaker;
mod delta;
mod events;
mod removal;
mod request;
mod secret;
mod status;
mod token;
mod writer;

pub(crate) use applier::{Applied, Applier, Mode, WritePolicy};
pub(crate) use delta::PendingWrite;
pub(crate) use events::Event;

/// How many writes one pass has in flight.
pub const WRITE_CONCURRENCY: usize = 16;
