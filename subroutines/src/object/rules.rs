//! What sets one kind apart when its objects are compared, written and quoted.

use serde_json::Value;

/// The keys that lead to a field. List items add no key.
type Field = &'static [&'static str];

/// Kubernetes deletes an object with its owner, so an adopted object must have no owner.
pub(crate) const OWNER_REFERENCES: Field = &["metadata", "ownerReferences"];

pub(crate) struct Rules {
    pub write: WriteMethod,
    /// Whether the status is no subresource, so that the generation moves with the status.
    pub status_moves_generation: bool,
    /// The key of `spec` that stops the object's controller while that key is true.
    pub suspend: Option<&'static str>,

    /// Fields that are not part of the desired state.
    pub ignored: &'static [Field],
    /// Fields that would overrule the operator's fields or be refused beside them. Adopting an
    /// object removes these fields.
    pub exclusive: &'static [Field],
    /// A map that is stored exactly, and in which null, `{}` and absent are three things.
    pub verbatim: Option<Field>,
    /// Texts that hold YAML, and are compared by their meaning.
    pub yaml_texts: &'static [Field],
    /// Whether each write puts a digest of the desired object into an annotation. While the digest
    /// is current, what the server has added is known to be a default.
    pub is_stamped: bool,
    /// Whether the server puts this value in this field by default. Only objects without a stamp,
    /// which version 0.1 or the Go operator wrote, need this function, so it need not grow.
    pub is_default: fn(&[&str], &Value) -> bool,
    /// Whether the object's controller writes the object back without its empty strings.
    pub drops_empty_texts: bool,
    /// Whether the object's controller leaves out this field when the field is false, 0 or empty.
    /// Any other field that is gone was removed by someone.
    pub drops_when_off: fn(&[&str]) -> bool,

    /// Fields below `spec` that an overlay may not touch, each with what to do instead.
    pub reserved: &'static [(Field, &'static str)],
    /// The keys of `spec`, with spaces between them. The keys serve only for hints.
    pub spec_keys: &'static str,
    /// Like `spec_keys`, for the maps in `spec` that overlays often set.
    pub inner_keys: &'static [(&'static str, &'static str)],

    /// JSON pointers to what no message may quote.
    pub sensitive: &'static [&'static str],
    /// JSON pointers to what a status shows anyway, and a sensitive value may well repeat.
    pub public: &'static [&'static str],
}

/// How an object that exists is changed. A new object is always created by an apply.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WriteMethod {
    ServerSideApply,
    JsonPatch,
}

impl Rules {
    pub const DEFAULT: Self = Self {
        write: WriteMethod::ServerSideApply,
        status_moves_generation: false,
        suspend: Some("suspend"),
        ignored: &[],
        exclusive: &[],
        verbatim: None,
        yaml_texts: &[],
        is_stamped: false,
        is_default: |_, _| false,
        reserved: &[],
        spec_keys: "",
        inner_keys: &[],
        drops_empty_texts: false,
        drops_when_off: |_| false,
        sensitive: &["/data", "/stringData", "/spec/values"],
        public: &[],
    };

    pub fn spec_keys(&self) -> impl Iterator<Item = &'static str> {
        self.spec_keys.split_whitespace()
    }

    /// The keys of the map at this key of `spec`, if `inner_keys` lists that map.
    pub fn keys_in(&self, key: &str) -> impl Iterator<Item = &'static str> {
        self.inner_keys
            .iter()
            .filter(move |map| map.0 == key)
            .flat_map(|map| map.1.split_whitespace())
    }

    /// The key of `spec` that suspends `object`, if the object is suspended.
    pub fn suspended_by(&self, object: &Value) -> Option<&'static str> {
        self.suspend.filter(|key| object["spec"][key] == true)
    }
}

pub(crate) const STAMP_ANNOTATION: &str = "core.platform-mesh.io/applied";
