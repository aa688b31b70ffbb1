//! The one place that builds clients.
//!
//! kube's own client speaks only HTTP/1.1, on which a dead watch looks like an idle watch. Here
//! watches use HTTP/2, whose pings tell the two apart. Other requests stay on HTTP/1.1, where a
//! request that gets no answer takes its connection with it.

use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::legacy::{self, Builder};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config, Error};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use tower::{BoxError, Service, ServiceBuilder};

use super::proxy::proxy_for;

/// Audit logs and flow control tell clients apart by this User-Agent.
const PRODUCT: &str = concat!("platform-mesh-operator/", env!("CARGO_PKG_VERSION"));
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_DEADLINE: Duration = Duration::from_secs(10);
/// An API server allows 100 streams by default, and a further watch would wait until another watch ends.
const WATCHES_PER_CONNECTION: usize = 64;

/// Builds a client that leaves retrying to its caller.
///
/// kube's own retries would hold one request for minutes, and the pass with it.
pub fn connect(config: Config) -> Result<Client, Error> {
    connect_with(config, || {})
}

/// Like [`connect`]. The client calls `on_unauthorized` whenever the server answers with 401.
pub fn connect_with(
    config: Config,
    on_unauthorized: impl Fn() + Clone + Send + Sync + 'static,
) -> Result<Client, Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
    let Some(proxy) = proxy_for(&config).map_err(other)? else {
        return build(config, tcp, on_unauthorized);
    };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return build(config, socks, on_unauthorized);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_provider_and_native_roots(crypto_provider());
    let to_proxy = to_proxy.map_err(other)?;
    let to_proxy = to_proxy.https_or_http().enable_http1().wrap_connector(tcp);
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy);
    if let Some(login) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    build(config, tunnel, on_unauthorized)
}

/// The cryptography of every TLS connection.
#[expect(deprecated, reason = "kube uses ring, and cannot choose between two providers")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn build<C>(
    config: Config,
    connector: C,
    on_unauthorized: impl Fn() + Clone + Send + Sync + 'static,
) -> Result<Client, Error>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let tls = config.rustls_client_config()?;
    let name = config.tls_server_name.clone().map(TryInto::try_into).transpose();
    let name = name.map_err(|_| other("the kubeconfig's tls-server-name is no host name"))?;
    let https = || {
        let https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        match name.clone() {
            Some(name) => https.with_server_name_resolver(FixedServerNameResolver::new(name)),
            None => https,
        }
    };
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    let requests = builder.build(https().enable_http1().wrap_connector(connector.clone()));
    builder.http2_keep_alive_interval(PING_INTERVAL).http2_keep_alive_timeout(PING_DEADLINE);
    let for_watches = https().enable_all_versions().wrap_connector(connector);
    let watches =
        Arc::new(WatchConnections { builder, connector: for_watches, open: Mutex::default() });

    let transport = tower::service_fn(move |mut request: Request<Body>| {
        request.headers_mut().entry(USER_AGENT).or_insert(HeaderValue::from_static(PRODUCT));
        let query = request.uri().query().unwrap_or_default();
        let shared = query.split('&').any(|pair| pair == "watch=true").then(|| watches.take());
        let answer = shared.as_deref().unwrap_or(&requests).request(request);
        let on_unauthorized = on_unauthorized.clone();
        async move {
            let response: Response<_> = answer.await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                on_unauthorized();
            }
            // A watch keeps its place on the connection for as long as its body is read.
            Ok::<_, BoxError>(response.map(|body| body.map_frame(move |frame| (frame, &shared).0)))
        }
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service(transport);
    Ok(Client::new(service, config.default_namespace))
}

struct WatchConnections<C> {
    builder: Builder,
    connector: C,
    /// Each client has one HTTP/2 connection, and one further `Arc` owner for each watch.
    open: Mutex<Vec<Arc<legacy::Client<C, Body>>>>,
}

impl<C: legacy::connect::Connect + Clone> WatchConnections<C> {
    fn take(&self) -> Arc<legacy::Client<C, Body>> {
        let mut open = self.open.lock();
        let with_room = open.iter().find(|pool| Arc::strong_count(pool) <= WATCHES_PER_CONNECTION);
        with_room.cloned().unwrap_or_else(|| {
            let another = Arc::new(self.builder.build(self.connector.clone()));
            open.push(another.clone());
            another
        })
    }
}

fn other(error: impl Into<BoxError>) -> Error {
    Error::Service(error.into())
}
