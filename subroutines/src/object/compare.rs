//! What must change for a live object to be the wanted one.
//!
//! The answer is empty for whatever a server makes of the wanted object. That is what keeps a
//! settled platform silent, with no dry run and no memory of earlier writes.

use serde_json::{Map, Value, json};

use super::duration::same_duration;
use super::{Kind, Ownership};
use crate::path::{Path, Step};
use crate::template::is_on;
use crate::yaml;

/// The annotation that makes Flux reconcile an object at once.
pub(crate) const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// How to read what a server adds inside lists, where `managedFields` does not reach.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Strictness {
    /// Only the defaults known here are not a difference. A key that is dropped from a list item
    /// must be noticed.
    Exact,
    /// Added keys are defaults, and empty values may be dropped.
    AllowDefaults,
}

/// One field to set or remove.
#[derive(Clone, PartialEq)]
pub(crate) struct Difference {
    pub path: Path,
    /// `None` removes the field.
    pub wanted: Option<Value>,
}

impl Difference {
    /// The JSON patch operation that ends this difference.
    pub fn operation(&self) -> Value {
        match &self.wanted {
            Some(value) => json!({"op": "add", "path": self.path.pointer(), "value": value}),
            None => json!({"op": "remove", "path": self.path.pointer()}),
        }
    }
}

/// A walk over a wanted and a live object.
pub(crate) struct Comparison<'a> {
    kind: Kind,
    strictness: Strictness,
    place: Vec<&'a str>,
    found: Vec<Difference>,
}

impl<'a> Comparison<'a> {
    pub fn new(kind: Kind, strictness: Strictness) -> Self {
        Self { kind, strictness, place: Vec::new(), found: Vec::new() }
    }

    /// Fields that `wanted` has and `live` does not, and fields of ours that only `live` has.
    pub fn differences(
        mut self,
        wanted: &'a Value,
        live: &'a Value,
        ownership: &Ownership<'_>,
    ) -> Vec<Difference> {
        self.compare(Some(wanted), Some(live), ownership);
        self.found
    }

    fn compare(&mut self, wanted: Option<&'a Value>, live: Option<&'a Value>, own: &Ownership<'_>) {
        if wanted == live || !self.is_ours_to_compare() {
            return;
        }
        match (wanted, live) {
            (Some(Value::Object(wanted)), Some(Value::Object(live))) => {
                self.compare_maps(Some(wanted), live, own);
            }
            (Some(Value::Array(wanted)), Some(Value::Array(live)))
                if self.place == ["metadata", "finalizers"] =>
            {
                for (index, added) in
                    (live.len()..).zip(wanted.iter().filter(|f| !live.contains(f)))
                {
                    let path = self.path().join(&[Step::Index(index)]);
                    self.found.push(Difference { path, wanted: Some(added.clone()) });
                }
            }
            (Some(wanted), Some(live)) if self.same(wanted, live) => {}
            (Some(wanted), None) if self.may_be_dropped(wanted) => {}
            (Some(wanted), _) => self.report(Some(wanted.clone())),
            (None, Some(live)) => self.look_for_stale(live, own),
            (None, None) => {}
        }
    }

    fn compare_maps(
        &mut self,
        wanted: Option<&'a Map<String, Value>>,
        live: &'a Map<String, Value>,
        own: &Ownership<'_>,
    ) {
        let wanted_at = |key: &str| wanted.and_then(|wanted| wanted.get(key));
        let only_live = live.keys().filter(|key| wanted_at(key).is_none());
        for key in wanted.into_iter().flat_map(Map::keys).chain(only_live) {
            self.place.push(key);
            self.compare(wanted_at(key), live.get(key), &own.child(key));
            self.place.pop();
        }
    }

    fn look_for_stale(&mut self, live: &'a Value, own: &Ownership<'_>) {
        let is_shared = own.has_theirs(live) || matches!(self.place[..], ["metadata", _]);
        if is_shared {
            if let Value::Object(live) = live {
                self.compare_maps(None, live, own);
            }
            return;
        }
        // A map that a patch of ours emptied has no manager left.
        let is_remnant = self.in_values() && live.as_object().is_some_and(Map::is_empty);
        if (own.has_ours() || is_remnant) && !self.is_default(live) {
            self.report(None);
        }
    }

    fn is_ours_to_compare(&self) -> bool {
        match self.place[..] {
            ["status" | "apiVersion" | "kind"] => false,
            ["metadata", field] => matches!(field, "labels" | "annotations" | "finalizers"),
            // A request to Flux or Argo CD is made once, and is no part of what is wanted.
            ["metadata", "annotations", REQUESTED_AT] => false,
            ["operation"] => self.kind != Kind::APPLICATION,
            _ => true,
        }
    }

    /// Helm values are stored exactly, and to Helm null, `{}` and absent are three things.
    fn in_values(&self) -> bool {
        self.kind == Kind::HELM_RELEASE && self.place.starts_with(&["spec", "values"])
    }

    fn is_default(&self, live: &Value) -> bool {
        match (self.kind, &self.place[..]) {
            (Kind::HELM_RELEASE, ["spec", "values"]) => !is_on(live),
            (Kind::HELM_RELEASE, ["spec", "chart", "spec", "version"]) => live == "*",
            (Kind::RESOURCE, ["spec", "ocmConfig", "policy"]) => true,
            _ => false,
        }
    }

    fn may_be_dropped(&self, wanted: &Value) -> bool {
        // Each sync stores the Application again, without such fields as `group: ""`.
        let is_dropped_by_argo = self.kind == Kind::APPLICATION && wanted == "";
        !self.in_values()
            && match self.strictness {
                _ if is_dropped_by_argo => true,
                Strictness::Exact => {
                    wanted.is_null() || wanted.as_array().is_some_and(Vec::is_empty)
                }
                Strictness::AllowDefaults => !is_on(wanted),
            }
    }

    /// Whether two values that are replaced whole, such as lists, mean the same.
    fn same(&mut self, wanted: &'a Value, live: &'a Value) -> bool {
        match (wanted, live) {
            (Value::Number(wanted), Value::Number(live)) => {
                match (wanted.as_i64(), live.as_i64()) {
                    (Some(wanted), Some(live)) => wanted == live,
                    _ => wanted.as_f64() == live.as_f64(),
                }
            }
            (Value::String(wanted), Value::String(live)) => {
                wanted == live || self.same_text(wanted, live)
            }
            (Value::Array(wanted), Value::Array(live)) => {
                wanted.len() == live.len() && wanted.iter().zip(live).all(|(w, l)| self.same(w, l))
            }
            (Value::Object(wanted), Value::Object(live)) => {
                let only_live = live.keys().filter(|key| !wanted.contains_key(*key));
                wanted.keys().chain(only_live).all(|key| {
                    self.place.push(key);
                    let same = self.same_field(wanted.get(key), live.get(key));
                    self.place.pop();
                    same
                })
            }
            _ => {
                wanted == live || (wanted.is_null() && self.strictness == Strictness::AllowDefaults)
            }
        }
    }

    fn same_field(&mut self, wanted: Option<&'a Value>, live: Option<&'a Value>) -> bool {
        match (wanted, live) {
            (Some(wanted), Some(live)) => self.same(wanted, live),
            (Some(wanted), None) => self.may_be_dropped(wanted),
            (None, live) => {
                (self.strictness == Strictness::AllowDefaults && !self.in_values())
                    || live.is_none_or(|live| self.is_default(live))
            }
        }
    }

    fn same_text(&self, wanted: &str, live: &str) -> bool {
        match (self.kind, &self.place[..]) {
            (Kind::APPLICATION, ["spec", "source", "helm", "values"]) => {
                yaml::parse(wanted).is_ok_and(|wanted| yaml::parse(live) == Ok(wanted))
            }
            (_, ["spec", .., "interval" | "timeout" | "duration" | "renewBefore"]) => {
                !self.in_values() && same_duration(wanted, live)
            }
            _ => false,
        }
    }

    fn path(&self) -> Path {
        Path::of(self.place.iter().copied())
    }

    fn report(&mut self, wanted: Option<Value>) {
        self.found.push(Difference { path: self.path(), wanted });
    }
}
