use super::STAMP_ANNOTATION;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::{Live, ObjectRef, Strictness};
use crate::base::Digest;

/// An object's desired state, kept as JSON text with sorted keys: a tenth of the size of a tree, and
/// ready to hash, store and send.
#[derive(Clone)]
pub struct DesiredObject {
    target: ObjectRef,
    json: Arc<RawValue>,
    digest: Digest,
    /// The digest in the object's annotation, if [`stamped`](Self::stamped) made the object.
    own_stamp: Option<Digest>,
    reclaimed: Option<Arc<Value>>,
    amendment: Option<Arc<Amendment>>,
}

/// An edit that is made when the object is read. Most passes only compare digests, and so parse nothing.
struct Amendment {
    /// The digest of what the revision asks for.
    content: Digest,
    earlier: Option<Arc<Amendment>>,
    edit: Box<dyn Fn(&mut Value) + Send + Sync>,
}

impl Amendment {
    fn apply(&self, body: &mut Value) {
        if let Some(earlier) = &self.earlier {
            earlier.apply(body);
        }
        (self.edit)(body);
    }
}

impl DesiredObject {
    /// `body`, which must be a map, with the kind, name and namespace of `target` filled in.
    pub(crate) fn new(target: ObjectRef, mut body: Value) -> Self {
        body["apiVersion"] = target.kind.api_version().into();
        body["kind"] = target.kind.name().into();
        body["metadata"]["name"] = target.key.name().into();
        if target.kind.is_namespaced() {
            body["metadata"]["namespace"] = target.key.namespace().into();
        }
        Self::from_json(target, to_raw_value(&body).unwrap_or_default())
    }

    /// Like [`new`](Self::new), for a kind whose defaults the operator does not know.
    ///
    /// An annotation carries the digest of `body`. Every change of `body` then shows in the
    /// annotation, so whatever else the server adds inside lists can be taken for a default.
    pub(crate) fn stamped(target: ObjectRef, mut body: Value) -> Self {
        let stamp = Digest::of(body.to_string());
        body["metadata"]["annotations"][STAMP_ANNOTATION] = stamp.short().into();
        Self { own_stamp: Some(stamp), ..Self::new(target, body) }
    }

    pub(crate) fn from_json(target: ObjectRef, json: Box<RawValue>) -> Self {
        let digest = Digest::of(json.get());
        Self {
            target,
            json: json.into(),
            digest,
            own_stamp: None,
            reclaimed: None,
            amendment: None,
        }
    }

    pub fn target(&self) -> &ObjectRef {
        &self.target
    }

    /// The whole object as a tree.
    pub fn value(&self) -> Value {
        // The operator wrote this text itself, from a tree whose depth was checked.
        let mut body = serde_json::from_str(self.json.get()).unwrap_or_default();
        if let Some(amendment) = &self.amendment {
            amendment.apply(&mut body);
        }
        body
    }

    /// The same content, with settings that are added only for writing. The result is never stored.
    ///
    /// `inputs` must hold all that `edit` depends on, apart from the live object.
    pub(crate) fn amended(
        &self,
        inputs: impl AsRef<[u8]>,
        edit: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        let digest = Digest::of_parts([&self.digest.bytes(), inputs.as_ref()]);
        let amendment = Amendment {
            content: self.content_digest(),
            earlier: self.amendment.clone(),
            edit: Box::new(edit),
        };
        Self { digest, amendment: Some(amendment.into()), ..self.clone() }
    }

    /// Like [`amended`](Self::amended), for an edit that counts as a change of content.
    pub(crate) fn extended(
        &self,
        inputs: impl AsRef<[u8]>,
        edit: impl Fn(&mut Value) + Send + Sync + 'static,
    ) -> Self {
        let mut extended = self.amended(inputs, edit);
        if let Some(amendment) = extended.amendment.as_mut().and_then(Arc::get_mut) {
            amendment.content = extended.digest;
        }
        extended
    }

    fn content_digest(&self) -> Digest {
        self.amendment.as_ref().map_or(self.digest, |amendment| amendment.content)
    }

    /// A copy in which the map at `pointer`, if there is one, has `value` at `key` or lacks the key.
    pub(crate) fn with_field(&self, pointer: &str, key: &str, value: Option<Value>) -> Self {
        let mut body = self.value();
        if let Some(Value::Object(map)) = body.pointer_mut(pointer) {
            match value {
                Some(value) => map.insert(key.to_owned(), value),
                None => map.remove(key),
            };
        }
        Self::from_json(self.target.clone(), to_raw_value(&body).unwrap_or_default())
    }

    /// The text without amendments.
    pub(crate) fn json(&self) -> &str {
        self.json.get()
    }

    pub(crate) fn digest(&self) -> Digest {
        self.digest
    }

    /// The same object, from which `fields` are to be removed whoever manages them.
    pub(crate) fn reclaiming(&self, fields: Option<Arc<Value>>) -> Self {
        Self { reclaimed: fields, ..self.clone() }
    }

    pub(crate) fn reclaimed(&self) -> Option<&Value> {
        self.reclaimed.as_deref()
    }

    /// The stamp that a write puts on an object of a stamped kind: the digest of the content and,
    /// if the object is amended, a dot and the digest of the amended object.
    pub(crate) fn stamp(&self) -> String {
        match self.content_digest() {
            content if content == self.digest => content.short(),
            content => format!("{}.{}", content.short(), self.digest.short()),
        }
    }

    /// Whether this content was last written to `live`, with any amendments. Someone may have changed
    /// the object since.
    pub(crate) fn was_written_to(&self, live: &Live) -> bool {
        let content = live.annotation(STAMP_ANNOTATION).and_then(|stamp| stamp.split('.').next());
        content == Some(&self.content_digest().short())
    }

    /// How to compare this object with `live`.
    pub(crate) fn strictness(&self, live: &Live) -> Strictness {
        match self.own_stamp {
            Some(stamp) if live.annotation(STAMP_ANNOTATION) == Some(&stamp.short()) => {
                Strictness::AllowDefaults
            }
            None if live.annotation(STAMP_ANNOTATION) == Some(&self.stamp()) => {
                Strictness::AsWritten
            }
            _ => Strictness::Exact,
        }
    }

    /// Whether the operator knows nothing of the schema of this object's kind.
    pub(crate) fn has_unknown_schema(&self) -> bool {
        self.own_stamp.is_some()
    }
}

impl PartialEq for DesiredObject {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// Leaves out the content, which holds passwords.
impl fmt::Debug for DesiredObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.target, self.digest.short())
    }
}

impl Serialize for DesiredObject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}
