//! The one place that builds clients, and the deadline of their requests.

use std::time::Duration;

use kube::{Client, Config};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// Builds a client that leaves retrying to its caller.
///
/// kube's own retries would hold one request for minutes, and the pass with it.
pub fn connect(mut config: Config) -> Result<Client, kube::Error> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    Client::try_from(config)
}
