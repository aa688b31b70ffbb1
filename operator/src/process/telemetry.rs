//! Logs and traces.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, fmt};

use crate::flags::{LogFlags, TracingFlags};
use platform_mesh_subroutines::settings::given;

const FLUSH_DEADLINE: Duration = Duration::from_secs(2);

pub(super) struct Telemetry {
    traces: Option<SdkTracerProvider>,
}

impl Telemetry {
    pub fn start(log: &LogFlags, tracing: &TracingFlags) -> Result<Self> {
        let lines = fmt::layer().with_target(false).log_internal_errors(false);
        let lines = if log.no_json {
            let wants_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
            lines.with_ansi(wants_colour && std::io::stdout().is_terminal()).boxed()
        } else {
            lines.json().flatten_event(true).with_current_span(false).boxed()
        };
        let traces = tracing.enabled.then(|| trace_provider(tracing)).transpose()?;
        let spans = traces.as_ref().map(|provider| {
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer(env!("CARGO_PKG_NAME")))
                .with_filter(own_code(LevelFilter::INFO))
        });
        let lines = lines.with_filter(own_code(log.log_level));
        tracing::subscriber::set_global_default(
            tracing_subscriber::registry().with(lines).with(spans),
        )?;
        Ok(Self { traces })
    }

    pub async fn flush(self) {
        if let Some(provider) = self.traces {
            // The exporter has logged a failure already.
            let flush = move || provider.shutdown_with_timeout(FLUSH_DEADLINE);
            let _ = tokio::task::spawn_blocking(flush).await;
        }
    }
}

/// Dependencies are silent at every level. kube logs whole response bodies, Secrets and Helm
/// values included, and as a mere warning when one does not deserialize.
fn own_code(level: LevelFilter) -> Targets {
    Targets::new().with_target("platform_mesh", level)
}

fn trace_provider(flags: &TracingFlags) -> Result<SdkTracerProvider> {
    let mut exporter = opentelemetry_otlp::SpanExporter::builder().with_tonic();
    if let Some(endpoint) = given(&flags.collector_endpoint) {
        let authority = endpoint.strip_prefix("http://").unwrap_or(endpoint);
        ensure!(
            !authority.contains("://"),
            "--tracing-config-collector-endpoint takes host:port; traces are sent without TLS"
        );
        exporter = exporter.with_endpoint(format!("http://{authority}"));
    }
    let exporter = exporter.build().context("cannot use --tracing-config-collector-endpoint")?;
    let name = given(&flags.service_name).unwrap_or(env!("CARGO_PKG_NAME"));
    let version = given(&flags.service_version).unwrap_or(env!("CARGO_PKG_VERSION"));
    let service = Resource::builder()
        .with_service_name(name.to_owned())
        .with_attribute(KeyValue::new("service.version", version.to_owned()))
        .build();
    Ok(SdkTracerProvider::builder()
        .with_resource(service)
        .with_batch_exporter(Reported(exporter))
        .build())
}

/// Logs a failed export, which the silenced SDK would otherwise hide.
#[derive(Debug)]
struct Reported(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Reported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.export(batch).await.inspect_err(|error| tracing::warn!(%error, "cannot send traces"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
