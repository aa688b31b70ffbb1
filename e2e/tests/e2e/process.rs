//! The life of the process: logs, traces, ports and signals.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Result, ensure};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use platform_mesh_e2e::kinds::{HELM_RELEASE, LEASE};
use platform_mesh_e2e::{Fault, Operator, Platform, Requests, Signal, eventually};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::shop;

/// Takes gRPC calls, and keeps their paths and bodies. Protobuf stores strings as they are.
async fn receive_traces() -> Result<(String, Arc<Mutex<String>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, received) = (listener.local_addr()?.to_string(), Arc::<Mutex<String>>::default());
    let store = received.clone();
    let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
        let store = store.clone();
        async move {
            let path = request.uri().path().to_owned();
            let body = request.into_body().collect().await.unwrap_or_default().to_bytes();
            store.lock().extend([&path, &*String::from_utf8_lossy(&body)]);
            let mut response = http::Response::new(Empty::<Bytes>::new());
            response.headers_mut().insert("grpc-status", 0.into());
            Ok::<_, Infallible>(response)
        }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    Ok((address, received))
}

async fn wait_logged(operator: &Operator, text: &str) -> Result<()> {
    eventually(&format!("{text:?} is logged"), || async {
        ensure!(operator.log().contains(text));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn logs_traces_and_metrics_tell_what_happened_and_no_value() -> Result<()> {
    let platform = Platform::start().await?;
    let (collector, traces) = receive_traces().await?;
    let flags = [
        "--log-level=TRACE",
        "--gateway-class-name=istio",
        "--tracing-enabled",
        "--tracing-config-service-name=traced-service",
        &format!("--tracing-config-collector-endpoint={collector}"),
    ];
    let operator = platform.operator().args(flags).env("RUST_LOG", "trace").start().await?;
    shop::install(&platform).await?;

    operator.probe("/healthz").await?;
    let metrics = operator.metrics().await?;
    assert_eq!(metrics.sum("leader_election_master_status", &[]), Some(1.0));
    assert!(metrics.sum("process_resident_memory_bytes", &[]) > Some(1e6));
    assert!(
        metrics.sum("controller_runtime_reconcile_time_seconds_bucket", &[("le", "2.5")]).is_some()
    );
    assert!(operator.terminate().await?.success());

    let (log, traces) = (operator.log(), traces.lock().clone());
    let lines: Vec<Value> = log.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert!(lines.iter().all(|line| line["level"].is_string() && line["message"].is_string()));
    assert_eq!(log.matches("--gateway-class-name has no effect").count(), 1);
    for expected in ["trace.v1.TraceService/Export", "traced-service", "HelmReleaseSubroutine"] {
        assert!(traces.contains(expected), "the traces lack {expected}");
    }
    for output in [log, traces, metrics.0] {
        assert!(!output.contains("hunter2"));
    }
    Ok(())
}

#[tokio::test]
async fn a_signal_lets_the_pass_finish_until_the_timeout_or_a_second_signal() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let stopping_in_a_write = async |replicas, timeout: &str| {
        let rule = proxy.inject(Requests::writes().of(HELM_RELEASE), Fault::Hold);
        shop::set_replicas(&platform, replicas).await?;
        let operator =
            proxy.operator().args(["--no-json", "--shutdown-timeout", timeout]).start().await?;
        rule.wait_hits(1).await?;
        operator.signal(Signal::SIGTERM)?;
        wait_logged(&operator, "INFO stopping").await?;
        anyhow::Ok((operator, rule))
    };
    let installer = platform.operator().start().await?;
    shop::install(&platform).await?;
    assert!(installer.terminate().await?.success());

    let (operator, rule) = stopping_in_a_write(3, "1m").await?;
    operator.probe("/healthz").await?;
    rule.lift();
    assert!(operator.exited().await?.success());
    shop::wait_replicas(&platform, 3).await?;

    let (operator, rule) = stopping_in_a_write(4, "300ms").await?;
    assert!(operator.exited().await?.success());
    assert!(operator.log().contains("passes still run after --shutdown-timeout"));
    rule.lift();

    let (operator, _rule) = stopping_in_a_write(5, "1m").await?;
    assert_eq!(operator.terminate().await?.code(), Some(1));
    assert!(!operator.log().contains("passes still run after --shutdown-timeout"));
    assert!(operator.log().contains("aborted by a second signal"));
    Ok(())
}

#[tokio::test]
async fn the_lease_is_not_given_up_while_a_write_may_be_in_flight() -> Result<()> {
    let platform = Platform::start().await?;
    let proxy = platform.proxy().await?;
    let rule = proxy.inject(Requests::writes().of(HELM_RELEASE), Fault::Hold);
    let operator =
        proxy.operator().args(["--leader-elect", "--shutdown-timeout=300ms"]).start().await?;
    platform.apply(shop::INPUT).await?;
    rule.wait_hits(1).await?;
    assert!(operator.terminate().await?.success());
    let lease = platform.get(LEASE, "default", "81924e50.platform-mesh.org").await?;
    assert!(lease["spec"]["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty()));
    Ok(())
}
