//! What the probe and metrics ports answer.

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use metrics_exporter_prometheus::PrometheusBuilder;

use super::server::{self, self_signed_tls};
use crate::flags::{BindAddress, ServerFlags};
use platform_mesh_subroutines::runtime::Gauges;

/// Prometheus' defaults, which existing dashboards expect.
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
        let text = recorded.render() + &current_values(&gauges);
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
    };
    Ok(Router::new().route("/metrics", get(scrape)))
}

/// The metrics that are read at each scrape go to a new recorder, since a recorder never forgets a series.
fn current_values(gauges: &Gauges) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&recorder, || {
        let process = metrics_process::Collector::default();
        process.describe();
        process.collect();
        gauges.record();
    });
    // The CPU time is collected as a gauge, since the crate's counters hold only whole numbers.
    recorder
        .handle()
        .render()
        .replace("process_cpu_seconds_total gauge", "process_cpu_seconds_total counter")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_process_metrics_have_the_names_and_types_that_dashboards_use() {
        let text = current_values(&Gauges::default());
        assert!(text.contains("# TYPE process_cpu_seconds_total counter\n"), "{text}");
        let gauges = "open_fds max_fds resident_memory_bytes virtual_memory_bytes \
            virtual_memory_max_bytes start_time_seconds threads";
        for name in gauges.split_whitespace() {
            assert!(text.contains(&format!("# TYPE process_{name} gauge\n")), "{name} in {text}");
        }
    }
}
