//! Sending a request, and telling a refusal from an answer.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::core::Status;

use super::{Failure, Fault};

/// A longer wait is more likely a slip of some proxy.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Gives the response only if it is a success.
pub(super) async fn send(
    client: &Client,
    request: Request<Vec<u8>>,
) -> Result<Response<Body>, Failure> {
    let response = client.send(request.map(Body::from)).await?;
    let code = response.status();
    if code.is_success() {
        return Ok(response);
    }
    let seconds =
        response.headers().get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
    let body = response.into_body().collect_bytes().await?;
    let status = serde_json::from_slice::<Status>(&body).ok().filter(|status| status.code != 0);
    // Proxies, and a server that is overloaded, answer in plain text.
    let status = status.unwrap_or_else(|| {
        Status::failure(&String::from_utf8_lossy(&body), "").with_code(code.as_u16())
    });
    let retry_after = seconds.map(|secs| Duration::from_secs(secs).min(LONGEST_RETRY_AFTER));
    Err(Failure { retry_after, ..status.into() })
}

pub(super) async fn within<T>(
    deadline: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silence = |_| Failure::new(Fault::NoAnswer, format!("no answer in {deadline:?}"));
    tokio::time::timeout(deadline, work).await.map_err(silence)?
}
