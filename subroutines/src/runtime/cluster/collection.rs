//! The two requests behind a watch: a list, page by page, and the stream of changes after it.

use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{Request, Version};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::api::DynamicObject;
use kube::core::Status;
use kube::{Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::response::send;
use super::{Failure, Fault, Scope};
use crate::object::Live;

/// A page is held in memory, once as it comes and once as objects.
const MAX_PAGE_BYTES: usize = 16 << 20;

/// The objects of a scope, on the server.
pub(super) struct Collection<'a> {
    pub client: &'a Client,
    pub scope: &'a Scope,
}

pub(super) struct ListPage {
    pub objects: Vec<Live>,
    pub version: String,
    /// The token for the next page. The token is empty on the last page.
    pub next: String,
}

pub(super) enum WatchEvent {
    Changed(Live),
    Deleted(Live),
    /// A bookmark says only that the watch has come this far.
    Bookmark,
    /// The watch cannot go on from its current version.
    Ended(Failure),
}

pub(super) struct WatchStream {
    /// Whether the watch's connection is pinged, so that a dead connection would be noticed.
    pub is_pinged: bool,
    /// Each event comes with the version to resume from. An error means that the connection broke.
    pub events: BoxStream<'static, Result<(WatchEvent, String), Failure>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    next: String,
}

impl Collection<'_> {
    /// `None` if the page is too large to hold.
    pub async fn page(&self, size: u32, token: &str) -> Result<Option<ListPage>, Failure> {
        #[derive(Deserialize)]
        struct ListBody {
            metadata: ListMetadata,
            items: Option<Vec<Box<RawValue>>>,
        }
        let request = self.request("List", &[("limit", &size.to_string()), ("continue", token)]);
        let request = request.header(ACCEPT_ENCODING, "gzip").body(Vec::new());
        let (head, body) =
            send(self.client, request.map_err(kube::Error::HttpError)?).await?.into_parts();
        let mut bytes = match Limited::new(body, MAX_PAGE_BYTES).collect().await {
            Ok(body) => Vec::from(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => return Ok(None),
            Err(error) => return Err(kube::Error::Service(error).into()),
        };
        if head.headers.contains_key(CONTENT_ENCODING) {
            let packed = std::mem::take(&mut bytes);
            let mut unpacked = GzDecoder::new(&packed[..]).take(MAX_PAGE_BYTES as u64 + 1);
            if unpacked.read_to_end(&mut bytes).map_err(kube::Error::ReadEvents)? > MAX_PAGE_BYTES {
                return Ok(None);
            }
        }
        let read = || {
            let ListBody { metadata, items } = serde_json::from_slice(&bytes)?;
            let objects = items.into_iter().flatten().map(Live::parse).collect::<Result<_, _>>()?;
            Ok(ListPage { objects, version: metadata.resource_version, next: metadata.next })
        };
        Ok(Some(read().map_err(kube::Error::SerdeError)?))
    }

    /// The changes after `version`. The server ends the stream when `length` is over.
    pub async fn watch(&self, version: &str, length: Duration) -> Result<WatchStream, Failure> {
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &length.as_secs().to_string()),
        ];
        let request = self.request("", &query).body(Vec::new()).map_err(kube::Error::HttpError)?;
        let response = send(self.client, request).await?;
        let is_pinged = response.version() == Version::HTTP_2;
        let bytes = response.into_body().into_data_stream().map_err(std::io::Error::other);
        let events = bytes.into_async_read().lines().map(|line| {
            let unreadable =
                |error| (WatchEvent::Ended(kube::Error::SerdeError(error).into()), "".into());
            let broken =
                |error| Failure::new(Fault::NoAnswer, format!("the connection broke: {error}"));
            Ok(event(&line.map_err(broken)?).unwrap_or_else(unreadable))
        });
        Ok(WatchStream { is_pinged, events: events.boxed() })
    }

    /// `suffix` completes the kind `PartialObjectMetadata`, for a scope that reads only metadata.
    fn request(&self, suffix: &str, query: &[(&str, &str)]) -> http::request::Builder {
        let Scope { kind, namespace, filter } = self.scope;
        let path = DynamicObject::url_path(&kind.api_resource(), namespace.as_deref());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()))
            .extend_pairs(self.scope.selector())
            .finish();
        let accepted = match filter.reads_only_metadata() {
            true => {
                format!("application/json;as=PartialObjectMetadata{suffix};g=meta.k8s.io;v=v1")
            }
            false => "application/json".into(),
        };
        Request::get(format!("{path}?{query}")).header(ACCEPT, accepted)
    }
}

fn event(line: &str) -> serde_json::Result<(WatchEvent, String)> {
    #[derive(Deserialize)]
    struct EventBody<'a> {
        #[serde(rename = "type")]
        type_: &'a str,
        object: Box<RawValue>,
    }
    #[derive(Deserialize)]
    struct WithPosition {
        metadata: ListMetadata,
    }
    let EventBody { type_, object } = serde_json::from_str(line)?;
    if type_ == "ERROR" {
        let status: Status = serde_json::from_str(object.get())?;
        return Ok((WatchEvent::Ended(status.into()), String::new()));
    }
    let live = Live::parse(object)?;
    // An aggregated API's versions need not be numbers.
    let version = match live.version {
        0 => live
            .decode()
            .map(|object: WithPosition| object.metadata.resource_version)
            .unwrap_or_default(),
        number => number.to_string(),
    };
    let event = match type_ {
        "BOOKMARK" => WatchEvent::Bookmark,
        "DELETED" => WatchEvent::Deleted(live),
        _ => WatchEvent::Changed(live),
    };
    Ok((event, version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_is_no_number_is_kept_for_resuming() {
        let line = r#"{"type": "MODIFIED", "object": {"metadata": {"resourceVersion": "a-7"}}}"#;
        assert!(matches!(event(line), Ok((WatchEvent::Changed(_), version)) if version == "a-7"));
    }
}
