//! A small HTTP server, plain or with TLS.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::{BoxError, Router};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, info, warn};

use crate::flags::BindAddress;

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_secs(1);
const HTTP2: &[u8] = b"h2";

/// Binds the address and serves `routes` in the background.
pub(super) async fn spawn(
    name: &'static str,
    address: &BindAddress,
    tls: Option<TlsAcceptor>,
    routes: Router,
) -> std::io::Result<()> {
    let listener = match address {
        BindAddress::Off => return Ok(()),
        BindAddress::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await?,
        // The first serves both families, where the machine has IPv6 at all.
        BindAddress::AllInterfaces(port) => {
            let any =
                [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
            TcpListener::bind(any.as_slice()).await?
        }
    };
    info!(address = %listener.local_addr()?, tls = tls.is_some(), "serving {name}");
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let answered = answer(stream, tls.clone(), routes.clone());
                    tokio::spawn(async move {
                        if let Err(error) = answered.await {
                            debug!(%error, "a connection for {name} ended");
                        }
                    });
                }
                Err(error) => {
                    warn!(%error, "cannot accept a connection for {name}");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    });
    Ok(())
}

async fn answer(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    routes: Router,
) -> Result<(), BoxError> {
    let service = TowerToHyperService::new(routes);
    let mut http1 = http1::Builder::new();
    // With a timer, hyper drops a client that never finishes its request.
    http1.timer(TokioTimer::new());
    let Some(tls) = tls else {
        return Ok(http1.serve_connection(TokioIo::new(stream), service).await?);
    };
    let stream = tokio::time::timeout(HANDSHAKE_DEADLINE, tls.accept(stream)).await??;
    if stream.get_ref().1.alpn_protocol() == Some(HTTP2) {
        let http2 = http2::Builder::new(TokioExecutor::new());
        Ok(http2.serve_connection(TokioIo::new(stream), service).await?)
    } else {
        Ok(http1.serve_connection(TokioIo::new(stream), service).await?)
    }
}

/// TLS with a certificate that lives as long as the process.
pub(super) fn self_signed_tls(offer_http2: bool) -> Result<TlsAcceptor> {
    let issued = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?;
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "kube uses ring, and cannot choose between two providers")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)?;
    let protocols = offer_http2.then_some(HTTP2).into_iter().chain([b"http/1.1".as_slice()]);
    config.alpn_protocols = protocols.map(Vec::from).collect();
    Ok(TlsAcceptor::from(Arc::new(config)))
}
