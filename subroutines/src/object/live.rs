use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use platform_mesh_api::{RECONCILE_ANNOTATION, REVISION_SECRET_TYPE};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::manager::is_go_manager;
use super::{Key, Observed, Readiness};
use crate::digest::Digest;

/// One version of an object on a server.
///
/// It is kept as the text that the server sent. What passes ask about it again and again is
/// worked out once, and so a pass over unchanged objects parses nothing.
pub struct Live {
    /// Its namespace and name.
    pub key: Key,
    /// Tells it from an earlier object of the same name.
    pub uid: String,
    /// Its `metadata.generation`, or 0.
    pub generation: i64,
    /// Whether it is deleted and held by a finalizer.
    pub deleting: bool,
    /// Its `creationTimestamp`, which sorts by time.
    pub(crate) created: String,
    /// When the Go operator last wrote it, in the same form; empty if never.
    pub(crate) go_wrote_at: String,
    is_revision: bool,
    finalizers: Vec<String>,
    /// Its `resourceVersion`, which grows with every write.
    pub(crate) version: u64,
    /// The field managers of everything but its status.
    pub(crate) managers: Vec<String>,
    labels: Vec<(String, String)>,
    annotations: Vec<(String, String)>,
    json: Box<RawValue>,
    satisfies: Mutex<Option<Digest>>,
    pub(crate) readiness: OnceLock<Readiness>,
    memos: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow, rename = "type")]
    type_: Option<&'a RawValue>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    namespace: Cow<'a, str>,
    #[serde(borrow)]
    resource_version: Cow<'a, str>,
    uid: String,
    creation_timestamp: Option<String>,
    generation: i64,
    deletion_timestamp: Option<IgnoredAny>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
    managed_fields: Option<Vec<Manager>>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Manager {
    manager: String,
    subresource: String,
    time: Option<String>,
}

impl Live {
    /// Reads only the metadata, which the server has checked. So whatever else is odd about an
    /// object cannot fail the list that it came in.
    pub fn parse(json: Box<RawValue>) -> serde_json::Result<Self> {
        let Head { metadata, type_ } = serde_json::from_str(json.get())?;
        let managers = metadata.managed_fields.unwrap_or_default();
        let by_go = managers.iter().filter(|entry| is_go_manager(&entry.manager));
        let go_wrote_at = by_go.filter_map(|entry| entry.time.clone()).max().unwrap_or_default();
        let annotations = metadata.annotations.into_iter().flatten();
        Ok(Self {
            key: Key::new(&metadata.namespace, &metadata.name),
            uid: metadata.uid,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            is_revision: type_
                .is_some_and(|text| text.get().trim_matches('"') == REVISION_SECRET_TYPE),
            version: metadata.resource_version.parse().unwrap_or_default(),
            go_wrote_at,
            finalizers: metadata.finalizers.unwrap_or_default(),
            managers: managers
                .into_iter()
                .filter(|m| m.subresource.is_empty())
                .map(|m| m.manager)
                .collect(),
            labels: metadata.labels.into_iter().flatten().collect(),
            // kubectl's annotation is a second copy of the object.
            annotations: annotations.filter(|(key, _)| !key.starts_with("kubectl.")).collect(),
            json,
            satisfies: Mutex::new(None),
            readiness: OnceLock::new(),
            memos: Mutex::default(),
        })
    }

    /// Like [`parse`](Self::parse), for an object from a file.
    pub fn from_value(value: &Value) -> serde_json::Result<Self> {
        Self::parse(serde_json::value::to_raw_value(value)?)
    }

    /// The object as a `T`. The error gives a position and no content.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.json.get()).map_err(|error| {
            format!("its JSON has an unexpected shape or depth at byte {}", error.column())
        })
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        find(&self.labels, key)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        find(&self.annotations, key)
    }

    /// Whether it has the same spec and metadata as an earlier version of itself.
    pub fn asks_the_same_as(&self, earlier: &Self) -> bool {
        (self.generation, self.deleting, &self.labels, &self.annotations, &self.finalizers)
            == (
                earlier.generation,
                earlier.deleting,
                &earlier.labels,
                &earlier.annotations,
                &earlier.finalizers,
            )
    }

    pub(crate) fn has_same_text(&self, other: &Self) -> bool {
        self.json.get() == other.json.get()
    }

    pub(crate) fn is_revision(&self) -> bool {
        self.is_revision
    }

    pub(crate) fn has_pause_annotation(&self) -> bool {
        self.annotation(RECONCILE_ANNOTATION) == Some("disabled")
    }

    /// Whether this version was already compared with that wish, and found to agree.
    pub(crate) fn satisfies(&self, wish: Digest) -> bool {
        *self.satisfies.lock() == Some(wish)
    }

    pub(crate) fn note_satisfies(&self, wish: Digest) {
        *self.satisfies.lock() = Some(wish);
    }

    /// The `T` that `make` works out from this version, which is done only once.
    pub(crate) fn memo<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let known = self.memos.lock().iter().find_map(|memo| memo.clone().downcast().ok());
        known.unwrap_or_else(|| {
            let made = Arc::new(make());
            self.memos.lock().push(made.clone());
            made
        })
    }

    /// Its status, or an empty one if it has none of the usual shape.
    pub fn observed(&self) -> Observed {
        #[derive(Deserialize)]
        struct WithStatus {
            status: Observed,
        }
        self.decode().map(|WithStatus { status }| status).unwrap_or_default()
    }
}

fn find<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    pairs.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
}
