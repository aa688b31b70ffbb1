//! A small HTTP server, plain or with TLS.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::{BoxError, Router};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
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
    tls(&rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?, offer_http2)
}

fn tls(issued: &CertifiedKey<KeyPair>, offer_http2: bool) -> Result<TlsAcceptor> {
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)?;
    let protocols = offer_http2.then_some(HTTP2).into_iter().chain([b"http/1.1".as_slice()]);
    config.alpn_protocols = protocols.map(Vec::from).collect();
    Ok(TlsAcceptor::from(Arc::new(config)))
}

#[expect(deprecated, reason = "kube uses ring, and cannot choose between two providers")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::http::{Request, Version};
    use hyper::client::conn as client;
    use rustls::{ClientConfig, RootCertStore};
    use tokio_rustls::TlsConnector;

    use super::*;

    /// The HTTP version of the answer to a client that speaks both.
    async fn negotiated(offer_http2: bool) -> Result<Version> {
        let issued = rcgen::generate_simple_self_signed(["localhost".into()])?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let stream = TcpStream::connect(listener.local_addr()?).await?;
        let acceptor = tls(&issued, offer_http2)?;
        tokio::spawn(answer(listener.accept().await?.0, Some(acceptor), Router::new()));

        let mut roots = RootCertStore::empty();
        roots.add(issued.cert.der().clone())?;
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
        let stream =
            TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, stream).await?;
        let request = Request::get("https://localhost/").body(Body::empty())?;
        let response = if stream.get_ref().1.alpn_protocol() == Some(HTTP2) {
            let (mut sender, connection) =
                client::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        } else {
            let (mut sender, connection) = client::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        };
        Ok(response.version())
    }

    #[tokio::test]
    async fn tls_offers_http2_only_if_it_is_enabled() {
        assert_eq!(negotiated(true).await.unwrap(), Version::HTTP_2);
        assert_eq!(negotiated(false).await.unwrap(), Version::HTTP_11);
    }
}
