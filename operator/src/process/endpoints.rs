//! What the probe and metrics ports answer.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusBuilder;

use super::server::{self, self_signed_tls};
use crate::controller::Gauges;
use crate::flags::{BindAddress, ServerFlags};

/// Prometheus' defaults, which the Go operator's histograms have.
const BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
/// Samples pile up until they are folded into their buckets, also if nobody scrapes.
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

/// Call this last in the start-up: the probes answer 200 as soon as they answer at all.
///
/// Readiness depends neither on leading, or a rollout could never replace the leader, nor on the
/// API server, whose outage no restart would cure.
pub(super) async fn serve(flags: &ServerFlags, gauges: Gauges) -> Result<()> {
    if flags.metrics_bind_address != BindAddress::Off {
        let tls = flags.metrics_secure.then(|| self_signed_tls(flags.enable_http2)).transpose()?;
        server::spawn("metrics", &flags.metrics_bind_address, tls, metrics(gauges)?)
            .await
            .context("cannot listen on --metrics-bind-address")?;
    }
    let ok = get(async || "ok");
    let probes = Router::new().route("/healthz", ok.clone()).route("/readyz", ok);
    server::spawn("probes", &flags.health_probe_bind_address, None, probes)
        .await
        .context("cannot listen on --health-probe-bind-address")
}

fn metrics(gauges: Gauges) -> Result<Router> {
    let recorded = PrometheusBuilder::new().set_buckets(&BUCKETS)?.install_recorder()?;
    metrics::describe_gauge!("leader_election_master_status", "1 on the replica that works.");

    let upkept = recorded.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP_PERIOD).await;
            upkept.run_upkeep();
        }
    });
    let scrape = async move || {
        let text = [recorded.render(), process_metrics(), gauges.render()].concat();
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
    };
    Ok(Router::new().route("/metrics", get(scrape)))
}

/// The `process_*` families of the Go client. Ones that this system cannot measure are left out.
fn process_metrics() -> String {
    let process = metrics_process::collector::collect();
    let whole = |value: Option<u64>| value.map(|value| value as f64);
    let families = [
        ("cpu_seconds_total", "counter", "User and system CPU time.", process.cpu_seconds_total),
        ("open_fds", "gauge", "Open file descriptors.", whole(process.open_fds)),
        ("max_fds", "gauge", "The limit of open file descriptors.", whole(process.max_fds)),
        (
            "resident_memory_bytes",
            "gauge",
            "Resident memory.",
            whole(process.resident_memory_bytes),
        ),
        ("virtual_memory_bytes", "gauge", "Virtual memory.", whole(process.virtual_memory_bytes)),
        (
            "virtual_memory_max_bytes",
            "gauge",
            "The limit of virtual memory.",
            whole(process.virtual_memory_max_bytes),
        ),
        (
            "start_time_seconds",
            "gauge",
            "When the process started.",
            whole(process.start_time_seconds),
        ),
        ("threads", "gauge", "Threads.", whole(process.threads)),
    ];
    let family = |(name, kind, help, value): (&str, &str, &str, Option<f64>)| {
        let (name, value) = (format!("process_{name}"), value?);
        Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{name} {value}\n"))
    };
    families.into_iter().filter_map(family).collect()
}
