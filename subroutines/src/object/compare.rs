//! What must change for a live object to match the desired object.
//!
//! Whatever a server makes of the desired object has no differences. So a settled platform causes
//! no writes, with no dry run and no memory of earlier writes.

use serde_json::{Map, Value, json};

use super::{Ownership, Rules, STAMP_ANNOTATION};
use crate::base::{Path, Step, duration, is_on, yaml};

/// How to read what a server adds inside lists, where `managedFields` does not reach.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Strictness {
    /// Only the defaults known here are not a difference. A key that is dropped from a list item
    /// must be noticed.
    Exact,
    /// Added keys are defaults, and empty values may be dropped.
    AllowDefaults,
    /// The live object was last written with this very desired state. So what has been added is a
    /// default, unless its field has another manager.
    AsWritten,
}

/// One field to set or remove.
#[derive(Clone, PartialEq)]
pub(crate) struct Difference {
    pub path: Path,
    /// `None` removes the field.
    pub desired: Option<Value>,
}

impl Difference {
    /// The JSON patch operation that ends this difference.
    pub fn operation(&self) -> Value {
        match &self.desired {
            Some(value) => json!({"op": "add", "path": self.path.pointer(), "value": value}),
            None => json!({"op": "remove", "path": self.path.pointer()}),
        }
    }
}

/// A walk over a desired and a live object.
pub(crate) struct Comparison<'a> {
    rules: &'a Rules,
    strictness: Strictness,
    place: Vec<&'a str>,
    found: Vec<Difference>,
}

impl<'a> Comparison<'a> {
    pub fn new(rules: &'a Rules, strictness: Strictness) -> Self {
        Self { rules, strictness, place: Vec::new(), found: Vec::new() }
    }

    /// The fields that `desired` has and `live` does not, and the operator's fields that only `live` has.
    pub fn differences(
        mut self,
        desired: &'a Value,
        live: &'a Value,
        ownership: &Ownership<'_>,
    ) -> Vec<Difference> {
        self.compare(Some(desired), Some(live), ownership);
        self.found
    }

    fn compare(
        &mut self,
        desired: Option<&'a Value>,
        live: Option<&'a Value>,
        own: &Ownership<'_>,
    ) {
        if desired == live || !self.is_ours_to_compare() {
            return;
        }
        match (desired, live) {
            (Some(Value::Object(desired)), Some(Value::Object(live))) => {
                self.compare_maps(Some(desired), live, own);
            }
            (Some(Value::Array(desired)), Some(Value::Array(live)))
                if self.place == ["metadata", "finalizers"] =>
            {
                for (index, added) in
                    (live.len()..).zip(desired.iter().filter(|f| !live.contains(f)))
                {
                    let path = self.path().join(&[Step::Index(index)]);
                    self.found.push(Difference { path, desired: Some(added.clone()) });
                }
            }
            (Some(Value::Array(desired)), Some(Value::Array(live))) => {
                self.compare_lists(desired, live, own);
            }
            (Some(desired), Some(live)) if self.same(desired, live, self.has_defaults(own)) => {}
            (Some(desired), None) if self.may_be_dropped(desired) => {}
            (Some(desired), _) => self.report(Some(desired.clone())),
            (None, Some(live)) => self.report_stale(live, own),
            (None, None) => {}
        }
    }

    fn compare_maps(
        &mut self,
        desired: Option<&'a Map<String, Value>>,
        live: &'a Map<String, Value>,
        own: &Ownership<'_>,
    ) {
        let desired_at = |key: &str| desired.and_then(|desired| desired.get(key));
        let only_live = live.keys().filter(|key| desired_at(key).is_none());
        for key in desired.into_iter().flat_map(Map::keys).chain(only_live) {
            self.place.push(key);
            self.compare(desired_at(key), live.get(key), &own.child(key));
            self.place.pop();
        }
    }

    fn compare_lists(&mut self, desired: &'a [Value], live: &'a [Value], own: &Ownership<'_>) {
        let (foreign, has_defaults) = (own.foreign_items(desired, live), self.has_defaults(own));
        let ours = live.iter().filter(|item| !foreign.contains(item));
        let is_same = desired.len() + foreign.len() == live.len()
            && desired
                .iter()
                .zip(ours)
                .all(|(desired, live)| self.same(desired, live, has_defaults));
        if !is_same {
            self.report(Some(desired.iter().chain(foreign).cloned().collect()));
        }
    }

    fn report_stale(&mut self, live: &'a Value, own: &Ownership<'_>) {
        let is_shared = own.is_set_by_others(live) || matches!(self.place[..], ["metadata", _]);
        if is_shared {
            if let Value::Object(live) = live {
                self.compare_maps(None, live, own);
            }
            return;
        }
        // A map that the operator's patch has emptied has no manager left.
        let is_remnant = self.is_verbatim() && live.as_object().is_some_and(Map::is_empty);
        // The operator also suspends a release outside of its desired state.
        let is_suspension = self.rules.suspend.is_some_and(|key| self.place == ["spec", key]);
        let is_added = self.strictness == Strictness::AsWritten
            && self.has_defaults(own)
            && self.place.first() == Some(&"spec")
            && !is_suspension;
        if (own.has_ours() || is_remnant) && !is_added && !self.is_default(live) {
            self.report(None);
        }
    }

    /// Whether any key that only the live object has here is a default.
    fn has_defaults(&self, own: &Ownership<'_>) -> bool {
        !self.is_verbatim()
            && match self.strictness {
                Strictness::Exact => false,
                Strictness::AllowDefaults => true,
                Strictness::AsWritten => own.is_as_written(),
            }
    }

    fn is_ours_to_compare(&self) -> bool {
        match self.place[..] {
            ["metadata", "annotations", STAMP_ANNOTATION] => !self.rules.is_stamped,
            ["status" | "apiVersion" | "kind"] => false,
            ["metadata", field] => matches!(field, "labels" | "annotations" | "finalizers"),
            _ => !self.is_at_one_of(self.rules.ignored),
        }
    }

    fn is_at_one_of(&self, fields: &[&[&str]]) -> bool {
        fields.iter().any(|field| *field == self.place)
    }

    fn is_verbatim(&self) -> bool {
        self.rules.verbatim.is_some_and(|field| self.place.starts_with(field))
    }

    fn is_default(&self, live: &Value) -> bool {
        (self.rules.is_default)(&self.place, live)
    }

    fn may_be_dropped(&self, desired: &Value) -> bool {
        !self.is_verbatim()
            && match self.strictness {
                _ if self.rules.drops_empty_texts && desired == "" => true,
                Strictness::AllowDefaults => !is_on(desired),
                Strictness::AsWritten if (self.rules.drops_when_off)(&self.place) => {
                    !is_on(desired)
                }
                Strictness::Exact | Strictness::AsWritten => {
                    desired.is_null() || desired.as_array().is_some_and(Vec::is_empty)
                }
            }
    }

    /// Whether two values that are replaced whole, such as lists, mean the same.
    fn same(&mut self, desired: &'a Value, live: &'a Value, has_defaults: bool) -> bool {
        match (desired, live) {
            (Value::Number(desired), Value::Number(live)) => {
                match (desired.as_i64(), live.as_i64()) {
                    (Some(desired), Some(live)) => desired == live,
                    _ => desired.as_f64() == live.as_f64(),
                }
            }
            (Value::String(desired), Value::String(live)) => {
                desired == live || self.same_text(desired, live)
            }
            (Value::Array(desired), Value::Array(live)) => {
                desired.len() == live.len()
                    && desired.iter().zip(live).all(|(w, l)| self.same(w, l, has_defaults))
            }
            (Value::Object(desired), Value::Object(live)) => {
                let only_live = live.keys().filter(|key| !desired.contains_key(*key));
                desired.keys().chain(only_live).all(|key| {
                    self.place.push(key);
                    let same = self.same_field(desired.get(key), live.get(key), has_defaults);
                    self.place.pop();
                    same
                })
            }
            _ => desired == live || (desired.is_null() && has_defaults),
        }
    }

    fn same_field(
        &mut self,
        desired: Option<&'a Value>,
        live: Option<&'a Value>,
        has_defaults: bool,
    ) -> bool {
        match (desired, live) {
            (Some(desired), Some(live)) => self.same(desired, live, has_defaults),
            (Some(desired), None) => self.may_be_dropped(desired),
            (None, live) => has_defaults || live.is_none_or(|live| self.is_default(live)),
        }
    }

    fn same_text(&self, desired: &str, live: &str) -> bool {
        match self.place[..] {
            _ if self.is_at_one_of(self.rules.yaml_texts) => {
                yaml::parse(desired).is_ok_and(|desired| yaml::parse(live) == Ok(desired))
            }
            ["spec", .., "interval" | "retryInterval" | "timeout" | "duration" | "renewBefore"] => {
                !self.is_verbatim() && duration::are_equal(desired, live)
            }
            _ => false,
        }
    }

    fn path(&self) -> Path {
        Path::of(self.place.iter().copied())
    }

    fn report(&mut self, desired: Option<Value>) {
        self.found.push(Difference { path: self.path(), desired });
    }
}
