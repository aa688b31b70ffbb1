//! The one place that writes to a cluster. It compares first, and its writes are bounded.

mod applier;
mod breaker;
mod delta;
mod events;
mod outcome;
mod own;
mod peers;
mod removal;
mod request;
mod token;
mod writer;

pub(crate) use applier::{Applier, Mode};
pub(crate) use events::Notice;
pub(crate) use outcome::{Applied, Halt};
pub(crate) use peers::Peers;

/// How many writes one pass has in flight.
pub const WRITE_CONCURRENCY: usize = 16;
