//! The flags that shape the process and not what it writes.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use tracing::level_filters::LevelFilter;

use platform_mesh_subroutines::base::duration;

#[derive(Args, Debug)]
pub(crate) struct ProcessFlags {
    /// Work only while holding the Lease, so that several replicas can run
    #[arg(long)]
    pub leader_elect: bool,
    /// The name of the leader election's Lease, in the operator's own namespace
    #[arg(long, value_name = "NAME", default_value = "81924e50.platform-mesh.org", value_parser = super::tenancy::object_name)]
    pub leader_election_id: String,
    /// How many passes run at once
    #[arg(long, value_name = "N", default_value = "10")]
    pub max_concurrent_reconciles: NonZeroUsize,
    /// How long running passes may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::parse)]
    pub shutdown_timeout: Duration,
    /// The region, which is only logged at the start
    #[arg(long, value_name = "TEXT", default_value = "local")]
    pub region: String,
    /// The environment, which is only logged at the start
    #[arg(long, value_name = "TEXT")]
    pub environment: Option<String>,
    /// The image's name, which is only logged at the start
    #[arg(long, value_name = "TEXT")]
    pub image_name: Option<String>,
    /// The image's tag, which is only logged at the start
    #[arg(long, value_name = "TEXT")]
    pub image_tag: Option<String>,
}

#[derive(Args, Debug)]
pub(crate) struct ServerFlags {
    /// Where /healthz and /readyz are served; 0 turns them off
    #[arg(long, value_name = "ADDRESS", default_value = ":8090", value_parser = bind_address)]
    pub health_probe_bind_address: BindAddress,
    /// Where /metrics is served; 0 turns it off
    #[arg(long, value_name = "ADDRESS", default_value = ":9090", value_parser = bind_address)]
    pub metrics_bind_address: BindAddress,
    /// Serve /metrics over TLS, without authentication
    #[arg(long)]
    pub metrics_secure: bool,
    /// Offer HTTP/2 with --metrics-secure
    #[arg(long, default_value = "true")]
    pub enable_http2: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BindAddress {
    Off,
    AllInterfaces(u16),
    Host(String, u16),
}

fn bind_address(text: &str) -> Result<BindAddress, &'static str> {
    const EXPECTED: &str = "expected host:port, :port, or 0 for none";
    if matches!(text, "" | "0") {
        return Ok(BindAddress::Off);
    }
    let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
    let port = port.parse().map_err(|_| EXPECTED)?;
    Ok(match host.trim_matches(['[', ']']) {
        "" => BindAddress::AllInterfaces(port),
        host => BindAddress::Host(host.to_owned(), port),
    })
}

#[derive(Args, Debug)]
pub(crate) struct LogFlags {
    /// The log level: trace, debug, info, warn, error, fatal, panic or disabled
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = log_level)]
    pub log_level: LevelFilter,
    /// Log plain text instead of JSON lines
    #[arg(long)]
    pub no_json: bool,
}

fn log_level(text: &str) -> Result<LevelFilter, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "trace" => Ok(LevelFilter::TRACE),
        "debug" => Ok(LevelFilter::DEBUG),
        "info" | "" => Ok(LevelFilter::INFO),
        "warn" => Ok(LevelFilter::WARN),
        "error" => Ok(LevelFilter::ERROR),
        // What ends the process goes to standard error at every level.
        "fatal" | "panic" | "disabled" => Ok(LevelFilter::OFF),
        _ => Err("expected trace, debug, info, warn, error, fatal, panic or disabled"),
    }
}

#[derive(Args, Debug)]
pub(crate) struct TracingFlags {
    /// Send traces with OTLP over gRPC
    #[arg(long = "tracing-enabled", id = "tracing-enabled")]
    pub enabled: bool,
    /// The collector. Default: $OTEL_EXPORTER_OTLP_ENDPOINT, then localhost:4317
    #[arg(long = "tracing-config-collector-endpoint", value_name = "HOST:PORT")]
    pub collector_endpoint: Option<String>,
    /// The traces' service.name. Default: platform-mesh-operator
    #[arg(long = "tracing-config-service-name", value_name = "TEXT")]
    pub service_name: Option<String>,
    /// The traces' service.version. Default: the operator's version
    #[arg(long = "tracing-config-service-version", value_name = "TEXT")]
    pub service_version: Option<String>,
}
