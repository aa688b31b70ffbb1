//! The HTTP that the proxies share: a server on loopback, forwarding, and Kubernetes' URLs.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

pub type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// An error closes the connection without an answer.
pub type Reply = Result<Response<Body>>;

/// Fetches a plain-HTTP URL. Any status but 2xx is an error.
pub async fn http_get(url: &str) -> Result<String> {
    Ok(send(Request::get(url), Vec::new()).await?.into_body())
}

/// Posts JSON to a plain-HTTP URL that answers with JSON.
pub async fn post_json(url: &str, body: &Value) -> Result<Value> {
    Ok(serde_json::from_str(send(Request::post(url), body.to_string().into()).await?.body())?)
}

/// Sends a plain-HTTP request. Any status but 2xx is an error.
pub async fn send(request: http::request::Builder, body: Vec<u8>) -> Result<Response<String>> {
    let client = Client::builder(TokioExecutor::new()).build_http::<Full<Bytes>>();
    let request = request.body(body.into())?;
    let url = request.uri().clone();
    let (head, body) = client.request(request).await?.into_parts();
    let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
    ensure!(head.status.is_success(), "{url} answered {}: {text}", head.status);
    Ok(Response::from_parts(head, text))
}

/// Listens on loopback. Dropping it closes every connection.
pub struct Server {
    pub address: SocketAddr,
    _accepting: JoinSet<()>,
}

impl Server {
    pub async fn start<H, F>(handler: H) -> Result<Self>
    where
        H: Fn(Request<Vec<u8>>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Reply> + Send + 'static,
    {
        Self::accept(move |stream| serve(stream, handler.clone())).await
    }

    pub async fn accept<F>(connection: impl Fn(TcpStream) -> F + Send + 'static) -> Result<Self>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                connections.spawn(connection(stream));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _accepting: accepting })
    }
}

pub async fn serve<F: Future<Output = Reply>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: impl Fn(Request<Vec<u8>>) -> F,
) {
    let service = hyper::service::service_fn(|request: Request<Incoming>| async {
        let (head, body) = request.into_parts();
        handler(Request::from_parts(head, body.collect().await?.to_bytes().into())).await
    });
    let builder = hyper::server::conn::http1::Builder::new();
    // Clients hang up and faults cut connections; neither concerns the server.
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}

pub async fn forward(upstream: &kube::Client, mut request: Request<Vec<u8>>) -> Reply {
    for name in [header::HOST, header::CONTENT_LENGTH, header::ACCEPT_ENCODING] {
        request.headers_mut().remove(name);
    }
    let response = upstream.send(request.map(Into::into)).await?;
    Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
}

pub fn respond(code: u16, body: impl Into<Bytes>) -> Response<Body> {
    let body = Full::new(body.into()).map_err(Into::into).boxed_unsync();
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_GATEWAY);
    response
}

pub fn respond_json(code: u16, body: &Value) -> Response<Body> {
    let mut response = respond(code, body.to_string());
    let json = header::HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

/// A `Status` object, as the API server words a failure.
pub fn failure(code: u16, message: &str) -> Value {
    let reason = match code {
        410 => "Expired",
        422 => "Invalid",
        500 => "InternalError",
        _ => StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason()).unwrap_or(""),
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason.replace(' ', ""), "message": message,
    })
}

pub fn refuse(code: u16, message: &str) -> Response<Body> {
    let mut response = respond_json(code, &failure(code, message));
    if code == 429 {
        response.headers_mut().insert(header::RETRY_AFTER, 1.into());
    }
    response
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Watch,
    Write,
}

/// What a request to an API server is about. The parts that it lacks are empty.
#[derive(Clone, Debug)]
pub struct Target {
    pub access: Access,
    pub resource: String,
    pub name: String,
    pub subresource: String,
}

impl Target {
    pub fn of(request: &Request<Vec<u8>>) -> Self {
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let access = match *request.method() {
            Method::GET if query.any(|pair| pair == "watch=true") => Access::Watch,
            Method::GET => Access::Read,
            _ => Access::Write,
        };
        let segments: Vec<_> = request.uri().path().split('/').skip(1).collect();
        let rest = match &segments[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let rest = match rest {
            ["namespaces", _, inside @ ..] if !inside.is_empty() => inside,
            _ => rest,
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        let mut name = part(1);
        if request.method() == Method::POST && name.is_empty() {
            let object: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            name = object["metadata"]["name"].as_str().unwrap_or_default().into();
        }
        Self { access, resource: part(0), name, subresource: part(2) }
    }
}
