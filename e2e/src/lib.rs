//! A local control plane, the real controllers or stand-ins for them, and the tests and benchmark that run on them.
//!
//! ```no_run
//! use platform_mesh_e2e::{Platform, kinds::HELM_RELEASE};
//! # async fn example(input: &str) -> anyhow::Result<()> {
//! let platform = Platform::start().await?;
//! let _operator = platform.operator().start().await?;
//! platform.apply(input).await?;
//! platform.wait_ready("platform-mesh-system", "demo").await?;
//! let release = platform.get(HELM_RELEASE, "platform-mesh-system", "portal").await?;
//! assert_eq!(release["spec"]["values"]["replicas"], 2);
//! platform.audit.assert_silent_for(std::time::Duration::from_secs(2)).await
//! # }
//! ```

mod cluster;
mod control_plane;
mod controllers;
mod crds;
mod go_operator;
mod http;
mod jobs;
pub mod kcp;
pub mod kinds;
mod node;
mod operator;
mod platform;
mod port;
mod prometheus;
mod proxy;
mod real;
mod recorder;
mod reference;
mod sandbox;
mod stand_in;
mod tools;
mod tunnel;
mod wait;
mod webhook;

pub use cluster::{Cluster, parse_yaml};
pub use control_plane::{Audit, ControlPlane, Credentials, Mark, OPERATOR_USER, Request};
pub use controllers::{Artifact, Content, Controllers, Installed, Source};
pub use crds::Crds;
pub use http::http_get;
pub use jobs::Jobs;
pub use nix::sys::signal::Signal;
pub use node::{Image, Node, confined, on_a_node};
pub use operator::{Build, Launch, Metrics, Operator, previous_release};
pub use platform::Platform;
pub use port::Port;
pub use prometheus::Prometheus;
pub use proxy::{Fault, Proxy, Requests, Rule};
pub use real::{ArtifactServers, RealPlatform, Registry, controller_binaries, in_own_network};
pub use recorder::Recorder;
pub use reference::{Case, annotations, reference_data};
pub use sandbox::{Process, Sandbox};
pub use stand_in::{ArgoCd, Artifacts, Flux, HttpBackend, Ocm};
pub use tools::{Tool, output};
pub use tunnel::Tunnel;
pub use wait::{condition, eventually, eventually_within};
pub use webhook::Webhook;

/// The root of the repository.
pub fn repository() -> &'static std::path::Path {
    let e2e = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    e2e.parent().unwrap_or(e2e)
}
