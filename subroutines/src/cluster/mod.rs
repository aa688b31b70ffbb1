//! Reading from and writing to a cluster.

mod client;
mod fence;

pub use client::connect;
pub use fence::Fence;
