//! What one watch covers.

use super::summaries::Summarizer;
use crate::object::{Key, Kind, Live, ObjectRef, Summary};

/// Some objects of one kind. Readers with equal scopes share a watch.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Scope {
    pub(super) kind: Kind,
    pub(super) namespace: Option<String>,
    pub(super) filter: Filter,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub(super) enum Filter {
    All,
    /// The metadata of all objects. The cache keeps only the objects that someone asks for.
    Metadata,
    Name(String),
    SecretType(&'static str),
    Labels(String),
    /// Like `Labels`, and only the metadata and the conditions are kept.
    Conditions(String),
    /// Like `Labels`, and only the metadata is read.
    LabelledMetadata(&'static str),
    Summaries(Summarizer, Selector),
}

/// Which objects the server sends.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) enum Selector {
    Everything,
    Labels(&'static str),
    Fields(&'static str),
}

impl Filter {
    pub fn reads_only_metadata(&self) -> bool {
        match self {
            Self::Metadata | Self::LabelledMetadata(_) => true,
            Self::Summaries(summarizer, _) => summarizer.reads_only_metadata,
            _ => false,
        }
    }

    pub fn is_by_labels(&self) -> bool {
        matches!(self, Self::Labels(_) | Self::Conditions(_) | Self::LabelledMetadata(_))
    }
}

/// What a controller tells the cache about kinds.
pub(crate) struct CachePolicy {
    /// Whether one watch of the whole kind serves all reads of single objects. Otherwise each
    /// object that is read has a watch of its own.
    pub is_watched_whole: fn(Kind) -> bool,
    /// Whether a watch of a whole kind keeps this object. Of any other object the watch keeps only
    /// a hash of the name, until the object is asked for.
    pub keeps: fn(Kind, &Live) -> bool,
    /// The terms by which [`Reader::find`](super::Reader::find) finds an object, kept or not. The
    /// terms must follow from the object's spec.
    pub terms: fn(Kind, &Live) -> Vec<Key>,
    /// Whether a change of this kind is a user's edit, which starts a pass at once.
    pub is_input: fn(Kind) -> bool,
    /// For a server that shows many clusters at once: the annotation that tells their objects
    /// apart. The annotation's value takes the namespace's place in keys.
    pub cluster_annotation: Option<&'static str>,
}

impl CachePolicy {
    pub const DEFAULT: Self = Self {
        is_watched_whole: |_| false,
        keeps: |_, _| true,
        terms: |_, _| Vec::new(),
        is_input: |_| false,
        cluster_annotation: None,
    };
}

impl Scope {
    /// Every object of the kind. A list gives the objects that the cache keeps: of sources and
    /// releases, only those that the operator has written.
    pub fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, filter: Filter::All }
    }

    pub fn secrets_of_type(namespace: &str, type_: &'static str) -> Self {
        let (namespace, filter) = (Some(namespace.into()), Filter::SecretType(type_));
        Self { kind: Kind::SECRET, namespace, filter }
    }

    pub(super) fn metadata(kind: Kind, namespace: &str) -> Self {
        Self { kind, namespace: Some(namespace.into()), filter: Filter::Metadata }
    }

    /// `selector` must be made of valid label keys and values.
    pub fn labelled(kind: Kind, namespace: Option<&str>, selector: String) -> Self {
        Self { kind, namespace: namespace.map(Into::into), filter: Filter::Labels(selector) }
    }

    /// Like [`labelled`](Self::labelled), for objects that may be many or large.
    pub fn conditions(kind: Kind, namespace: Option<&str>, selector: String) -> Self {
        Self { kind, namespace: namespace.map(Into::into), filter: Filter::Conditions(selector) }
    }

    /// Like [`labelled`](Self::labelled), for objects of which the labels tell enough.
    pub fn labelled_metadata(kind: Kind, namespace: &str, selector: &'static str) -> Self {
        Self { kind, namespace: Some(namespace.into()), filter: Filter::LabelledMetadata(selector) }
    }

    /// A `T` of each object, for [`Reader::summaries`](super::Reader::summaries).
    pub fn summaries<T: Summary>(kind: Kind, namespace: Option<&str>, selector: Selector) -> Self {
        let namespace = namespace.filter(|_| kind.is_namespaced()).map(Into::into);
        Self { kind, namespace, filter: Filter::Summaries(Summarizer::of::<T>(), selector) }
    }

    pub(super) fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self.clone() }
    }

    /// The watch that a single object is read through.
    pub(super) fn covering(target: &ObjectRef, policy: &CachePolicy) -> Self {
        let ObjectRef { kind, key } = target;
        if (policy.is_watched_whole)(*kind) {
            return Self::all(*kind);
        }
        let namespace = kind.is_namespaced().then(|| key.namespace().to_owned());
        Self { kind: *kind, namespace, filter: Filter::Name(key.name().into()) }
    }

    /// Whether an object that we wrote belongs to this scope, as far as its name tells.
    pub(super) fn admits(&self, live: &Live) -> bool {
        let key = &live.key;
        self.namespace.as_ref().is_none_or(|namespace| namespace == key.namespace())
            && match &self.filter {
                Filter::All | Filter::Metadata => true,
                Filter::Name(name) => name == key.name(),
                Filter::SecretType(type_) => live.secret_type.as_deref() == Some(type_),
                Filter::Labels(_)
                | Filter::Conditions(_)
                | Filter::LabelledMetadata(_)
                | Filter::Summaries(..) => false,
            }
    }

    pub(super) fn selector(&self) -> Option<(&'static str, String)> {
        Some(match &self.filter {
            Filter::All | Filter::Metadata | Filter::Summaries(_, Selector::Everything) => {
                return None;
            }
            Filter::Summaries(_, Selector::Fields(fields)) => ("fieldSelector", (*fields).into()),
            Filter::Name(name) => {
                let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
                ("fieldSelector", format!("metadata.name={name}"))
            }
            Filter::SecretType(type_) => ("fieldSelector", format!("type={type_}")),
            Filter::Labels(labels) | Filter::Conditions(labels) => {
                ("labelSelector", labels.clone())
            }
            Filter::LabelledMetadata(labels) | Filter::Summaries(_, Selector::Labels(labels)) => {
                ("labelSelector", (*labels).into())
            }
        })
    }
}
