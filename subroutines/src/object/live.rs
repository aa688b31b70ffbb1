use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use platform_mesh_api::{ADOPT_ANNOTATION, RECONCILE_ANNOTATION};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Key, Observed};
use crate::base::Digest;

/// One version of an object on a server.
///
/// The object is kept as the text that the server sent. Whatever passes need again and again is
/// computed once, so a pass over unchanged objects parses nothing.
#[derive(Default)]
pub struct Live {
    pub key: Key,
    /// The UID tells the object from an earlier object of the same name.
    pub uid: String,
    /// `metadata.generation`, or 0.
    pub generation: i64,
    /// Whether the object is being deleted, and waits for a finalizer.
    pub deleting: bool,
    /// The `creationTimestamp`, which sorts by time.
    pub(crate) created: String,
    pub(crate) secret_type: Option<Box<str>>,
    finalizers: Vec<String>,
    /// The `resourceVersion`, which grows with every write; 0 for an object from a file.
    pub(crate) version: u64,
    /// The field managers of everything but the object's status.
    pub(crate) managers: Vec<String>,
    labels: Vec<(String, String)>,
    annotations: Vec<(String, String)>,
    has_annotations: bool,
    json: Box<RawValue>,
    satisfies: Mutex<Option<Digest>>,
    memos: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

/// An object that does not have the expected shape. The message quotes nothing of the object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Undecodable(String);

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
}

impl Live {
    /// Reads only the metadata, which the server has checked. So whatever else is odd about an
    /// object cannot fail the list that it came in.
    pub fn parse(json: Box<RawValue>) -> serde_json::Result<Self> {
        let Head { metadata, type_ } = serde_json::from_str(json.get())?;
        let managers = metadata.managed_fields.unwrap_or_default();

        let has_annotations = metadata.annotations.is_some();
        let annotations = metadata.annotations.into_iter().flatten();
        Ok(Self {
            has_annotations,
            key: Key::new(&metadata.namespace, &metadata.name),
            uid: metadata.uid,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            secret_type: type_.map(|text| text.get().trim_matches('"').into()),
            version: metadata.resource_version.parse().unwrap_or_default(),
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
            ..Self::default()
        })
    }

    /// Like [`parse`](Self::parse), for an object from a file.
    pub fn from_value(value: &Value) -> serde_json::Result<Self> {
        Self::parse(serde_json::value::to_raw_value(value)?)
    }

    /// A copy whose key has this annotation in place of the namespace.
    pub(crate) fn keyed_by(&self, annotation: &str) -> serde_json::Result<Self> {
        let key = Key::new(self.annotation(annotation).unwrap_or_default(), self.key.name());
        Ok(Self { key, ..Self::parse(self.json.clone())? })
    }

    /// A copy with only what a watch of metadata has, less the field managers and annotations.
    pub(crate) fn only_metadata(&self) -> Self {
        let Self { key, uid, generation, deleting, version, created, labels, .. } = self;
        Self {
            key: key.clone(),
            uid: uid.clone(),
            generation: *generation,
            deleting: *deleting,
            created: created.clone(),
            finalizers: self.finalizers.clone(),
            version: *version,
            labels: labels.clone(),
            has_annotations: self.has_annotations,
            ..Self::default()
        }
    }

    /// Like [`only_metadata`](Self::only_metadata), and with what [`status`](Self::status) reads.
    pub(crate) fn only_conditions(&self) -> Self {
        let kept = match self.status("") {
            Ok(Observed { observed_generation, conditions, .. }) => {
                let gist = conditions.iter().flatten().map(|entry| {
                    json!({"type": entry.type_, "status": entry.status, "observedGeneration": entry.observed_generation})
                });
                json!({"observedGeneration": observed_generation, "conditions": Value::from_iter(gist)})
            }
            Err(_) => "unreadable".into(),
        };
        let json = serde_json::value::to_raw_value(&json!({"status": kept})).unwrap_or_default();
        Self { json, labels: Vec::new(), ..self.only_metadata() }
    }

    /// The object as a `T`. The error gives a position and no content.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(self.json.get()).map_err(|error| {
            format!("the object's JSON has an unexpected shape or depth at byte {}", error.column())
        })
    }

    /// Like [`decode`](Self::decode), with an error that calls the object `name`.
    pub(crate) fn decode_named<T: DeserializeOwned>(
        &self,
        name: impl Display,
    ) -> Result<T, Undecodable> {
        self.decode().map_err(|why| Undecodable(format!("cannot read {name}: {why}")))
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        find(&self.labels, key)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        find(&self.annotations, key)
    }

    pub(crate) fn labels(&self) -> BTreeMap<String, String> {
        self.labels.iter().cloned().collect()
    }

    pub(crate) fn annotations(&self) -> BTreeMap<String, String> {
        self.annotations.iter().cloned().collect()
    }

    /// Whether the object has the same spec and metadata as its `earlier` version.
    pub(crate) fn asks_the_same_as(&self, earlier: &Self) -> bool {
        (self.generation, self.deleting, &self.labels, &self.annotations, &self.finalizers)
            == (
                earlier.generation,
                earlier.deleting,
                &earlier.labels,
                &earlier.annotations,
                &earlier.finalizers,
            )
    }

    /// Also counts kubectl's annotations, which are not kept.
    pub(crate) fn has_annotations(&self) -> bool {
        self.has_annotations
    }

    pub(crate) fn has_same_text(&self, other: &Self) -> bool {
        (self.version, &self.uid, self.json.get()) == (other.version, &other.uid, other.json.get())
    }

    pub(crate) fn json(&self) -> &str {
        self.json.get()
    }

    /// The length of the object's JSON, in bytes.
    pub(crate) fn size(&self) -> usize {
        self.json.get().len()
    }

    pub(crate) fn finalizers(&self) -> &[String] {
        &self.finalizers
    }

    pub(crate) fn has_pause_annotation(&self) -> bool {
        self.annotation(RECONCILE_ANNOTATION) == Some("disabled")
    }

    pub(crate) fn has_adopt_annotation(&self) -> bool {
        self.annotation(ADOPT_ANNOTATION) == Some("true")
    }

    /// Whether this version was already compared with that desired state, and found to agree.
    pub(crate) fn satisfies(&self, desired: Digest) -> bool {
        *self.satisfies.lock() == Some(desired)
    }

    pub(crate) fn note_satisfies(&self, desired: Digest) {
        *self.satisfies.lock() = Some(desired);
    }

    /// The `T` that `make` computes from this version. Later calls get the cached result.
    pub(crate) fn memo<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        self.known_memo().unwrap_or_else(|| {
            let made = Arc::new(make());
            self.memos.lock().push(made.clone());
            made
        })
    }

    pub(crate) fn known_memo<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.memos.lock().iter().find_map(|memo| memo.clone().downcast().ok())
    }

    /// The conventional parts of the status, which is empty until the object's controller writes a status.
    pub(crate) fn status(&self, name: impl Display) -> Result<Observed, Undecodable> {
        #[derive(Deserialize)]
        struct WithStatus {
            status: Option<Observed>,
        }
        Ok(self.decode_named::<WithStatus>(name)?.status.unwrap_or_default())
    }
}

fn find<'a>(pairs: &'a [(String, String)], key: &str) -> Option<&'a str> {
    pairs.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
}
