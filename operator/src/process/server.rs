//! Listening for HTTP, plain or with TLS.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum_server::Server;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use hyper_util::rt::TokioTimer;
use platform_mesh_subroutines::runtime::cluster::crypto_provider;
use rcgen::{CertifiedKey, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpListener;
use tracing::info;

use crate::flags::BindAddress;

const FIRST_REQUEST_DEADLINE: Duration = Duration::from_secs(30);
const HTTP2: &[u8] = b"h2";

/// Binds the address and serves `routes` in the background.
pub(super) async fn spawn(
    name: &'static str,
    address: &BindAddress,
    tls: Option<ServerConfig>,
    routes: Router,
) -> io::Result<()> {
    let listener = match address {
        BindAddress::Off => return Ok(()),
        BindAddress::Host(host, port) => TcpListener::bind((host.as_str(), *port)).await?,
        // The IPv6 address serves both families, where the machine has IPv6 at all.
        BindAddress::AllInterfaces(port) => {
            let any =
                [(Ipv6Addr::UNSPECIFIED, *port).into(), (Ipv4Addr::UNSPECIFIED, *port).into()];
            TcpListener::bind(any.as_slice()).await?
        }
    };
    info!(address = %listener.local_addr()?, tls = tls.is_some(), "serving {name}");
    tokio::spawn(serve(listener, tls, routes));
    Ok(())
}

async fn serve(listener: TcpListener, tls: Option<ServerConfig>, routes: Router) -> io::Result<()> {
    let mut server =
        Server::<SocketAddr>::from_listener(listener).first_request_timeout(FIRST_REQUEST_DEADLINE);
    // With a timer, hyper drops a client that never finishes a later request.
    server.http_builder().http1().timer(TokioTimer::new());
    // Otherwise a client could speak HTTP/2 without having been offered it.
    if !tls.iter().flat_map(|tls| &tls.alpn_protocols).any(|protocol| protocol == HTTP2) {
        server = server.http1_only();
    }
    let service = routes.into_make_service();
    match tls.map(|tls| RustlsAcceptor::new(RustlsConfig::from_config(tls.into()))) {
        Some(acceptor) => server.acceptor(acceptor).serve(service).await,
        None => server.serve(service).await,
    }
}

/// TLS with a certificate that lives as long as the process.
pub(super) fn self_signed_tls(offer_http2: bool) -> Result<ServerConfig> {
    tls(&rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()])?, offer_http2)
}

fn tls(issued: &CertifiedKey<KeyPair>, offer_http2: bool) -> Result<ServerConfig> {
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    let mut config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key)?;
    let protocols = offer_http2.then_some(HTTP2).into_iter().chain([b"http/1.1".as_slice()]);
    config.alpn_protocols = protocols.map(Vec::from).collect();
    Ok(config)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::body::Body;
    use axum::http::{Request, Version};
    use hyper::client::conn as client;
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use rustls::{ClientConfig, RootCertStore};
    use tokio::net::TcpStream;
    use tokio_rustls::TlsConnector;

    use super::*;

    /// The HTTP version of the answer to a client that speaks both.
    async fn negotiated(offer_http2: bool) -> Result<Version> {
        let issued = rcgen::generate_simple_self_signed(["localhost".into()])?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let stream = TcpStream::connect(listener.local_addr()?).await?;
        tokio::spawn(serve(listener, Some(tls(&issued, offer_http2)?), Router::new()));

        let mut roots = RootCertStore::empty();
        roots.add(issued.cert.der().clone())?;
        let mut config = ClientConfig::builder_with_provider(crypto_provider())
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
