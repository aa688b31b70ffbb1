//! Reading from a cluster: requests with deadlines, and a cache that follows what passes read.

mod cache;
#[cfg(test)]
mod cache_tests;
mod client;
mod collection;
mod failure;
mod fence;
mod proxy;
mod reader;
mod response;
mod retry;
mod scope;
mod server;
mod signal;
mod snapshot;
mod store;
mod stores;
mod summaries;
mod watch;

pub use client::{connect, connect_with, crypto_provider};
pub use failure::Failure;
pub(crate) use failure::Fault;
pub use fence::Fence;
pub(crate) use reader::{Reader, Summarised};
pub(crate) use retry::Retry;
pub(crate) use scope::{CachePolicy, Scope, Selector};
pub use server::Cluster;
pub(crate) use signal::{Signal, Wake};
pub(crate) use summaries::Wanted;
