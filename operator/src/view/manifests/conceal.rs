//! Taking out of a rendering what differs at each rendering, and what is secret.
//!
//! A template can do anything with a value, so both are found by rendering again: once with the same values, and once
//! with other values in place of those from Secrets.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use platform_mesh_subroutines::object::Key;
use serde_json::Value;

use super::object::{ObjectId, Rendering, below};
use crate::view::mask::{CHANGED, HIDDEN, UNSTEADY, has_any_of};

/// A release before or after the plan.
#[derive(Default)]
pub(crate) struct RenderedSide {
    pub objects: Rendering,
    /// The same rendering again, if the chart may not repeat itself.
    pub repeated: Option<Rendering>,
    /// The rendering with other values in place of those from Secrets, if there are such values.
    pub scrambled: Option<Rendering>,
    /// The values that a plan hides in the release.
    pub hidden_texts: Vec<String>,
}

/// An object as it may be compared and shown.
pub(super) struct Concealed {
    pub body: Value,
    /// What stood in each hidden place, by JSON pointer.
    pub hidden: Vec<(String, Value)>,
    /// The JSON pointers of what differs at each rendering.
    pub unsteady: Vec<String>,
}

impl RenderedSide {
    pub fn is_unsteady(&self) -> bool {
        self.repeated.as_ref().is_some_and(|repeated| *repeated != self.objects)
    }

    /// Gives each object whose name differs at each rendering the same name in all renderings, such as a Job with the
    /// time in its name.
    pub fn steady_the_names(&mut self) {
        let Some(repeated) = &self.repeated else { return };
        let steady = BTreeSet::from_iter(
            self.objects.keys().filter(|id| repeated.contains_key(id)).cloned(),
        );
        let kinds = BTreeSet::from_iter(
            self.objects.keys().filter(|id| !steady.contains(id)).map(|id| id.kind.clone()),
        );
        for rendering in
            [&mut self.objects].into_iter().chain(&mut self.repeated).chain(&mut self.scrambled)
        {
            let mut counts = HashMap::<String, usize>::new();
            for (id, object) in Vec::from_iter(
                rendering.extract_if(.., |id, _| kinds.contains(&id.kind) && !steady.contains(id)),
            ) {
                let count =
                    counts.entry(id.kind.clone()).and_modify(|count| *count += 1).or_insert(1);
                let key = Key::new(id.key.namespace(), &format!("(generated name {count})"));
                rendering.insert(ObjectId { key, ..id }, object);
            }
        }
    }

    /// Whether the object's name, or its very existence, follows from a Secret.
    pub(super) fn has_secret_name(&self, id: &ObjectId) -> bool {
        self.scrambled.as_ref().is_some_and(|scrambled| !scrambled.contains_key(id))
    }

    pub(super) fn concealed(&self, id: &ObjectId) -> Option<Concealed> {
        let mut body = self.objects.get(id)?.clone();
        let repeated = self.repeated.as_ref().and_then(|all| all.get(id));
        let scrambled = self.scrambled.as_ref().map(|all| all.get(id).unwrap_or(&Value::Null));
        let mut walk = ConcealingWalk {
            is_secret: id.is("", &["Secret"]),
            hidden_texts: &self.hidden_texts,
            hidden: Vec::new(),
            unsteady: Vec::new(),
        };
        walk.visit(&mut body, "", repeated, scrambled);
        Some(Concealed { body, hidden: walk.hidden, unsteady: walk.unsteady })
    }
}

impl Concealed {
    /// Marks the hidden values that differ from those of the `earlier` object. Values that have only moved are unchanged.
    pub fn mark_changes_since(&mut self, earlier: &Self) {
        if self
            .hidden
            .iter()
            .map(|(_, value)| value)
            .eq(earlier.hidden.iter().map(|(_, value)| value))
        {
            return;
        }
        for entry @ (pointer, _) in &self.hidden {
            if !earlier.hidden.contains(entry)
                && let Some(shown) = self.body.pointer_mut(pointer)
            {
                *shown = CHANGED.into();
            }
        }
    }
}

struct ConcealingWalk<'a> {
    /// The object is a Secret.
    is_secret: bool,
    hidden_texts: &'a [String],
    hidden: Vec<(String, Value)>,
    unsteady: Vec<String>,
}

impl ConcealingWalk<'_> {
    fn visit(
        &mut self,
        value: &mut Value,
        at: &str,
        repeated: Option<&Value>,
        scrambled: Option<&Value>,
    ) {
        let mut is_from_a_secret = scrambled.is_some_and(|other| differs_at_the_top(value, other));
        if let Some(repeated) = repeated.filter(|other| differs_at_the_top(value, other)) {
            self.unsteady.push(at.into());
            let Some(steady) = steady_lines(value, repeated) else {
                return *value = UNSTEADY.into();
            };
            is_from_a_secret &=
                scrambled.and_then(|other| steady_lines(value, other)).as_ref() != Some(&steady);
            *value = steady.into();
        }
        let is_data = self.is_secret
            && at
                .strip_prefix("/data")
                .or(at.strip_prefix("/stringData"))
                .is_some_and(|rest| !rest.is_empty() || !value.is_object())
            && !value.is_null();
        let has_hidden_text =
            value.as_str().is_some_and(|text| has_any_of(text, self.hidden_texts));
        if is_from_a_secret || is_data || has_hidden_text {
            return self.hidden.push((at.into(), std::mem::replace(value, HIDDEN.into())));
        }
        match value {
            Value::Object(entries) => {
                for (key, entry) in entries {
                    let [repeated, scrambled] = [repeated, scrambled].map(|other| other?.get(key));
                    self.visit(entry, &below(at, key), repeated, scrambled);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let [repeated, scrambled] =
                        [repeated, scrambled].map(|other| other?.get(index));
                    self.visit(item, &below(at, &index.to_string()), repeated, scrambled);
                }
            }
            _ => {}
        }
    }
}

/// Whether `value` cannot be compared with `other` part by part. A key can be a secret too.
fn differs_at_the_top(value: &Value, other: &Value) -> bool {
    match (value, other) {
        (Value::Object(own), Value::Object(other)) => {
            own.keys().any(|key| !other.contains_key(key))
        }
        (Value::Array(own), Value::Array(other)) => own.len() != other.len(),
        _ => value != other,
    }
}

/// A text of several lines, without the lines in which `other` differs. One random line must not hide the changes
/// of a whole configuration file. Two certificates may have equal lines by chance.
fn steady_lines(value: &Value, other: &Value) -> Option<String> {
    let (text, other) = (value.as_str()?, other.as_str()?);
    let count = text.lines().count();
    (count > 1 && count == other.lines().count() && !text.contains("-----BEGIN")).then(|| {
        let steady = |(own, other)| if own == other { own } else { UNSTEADY };
        text.lines().zip(other.lines()).map(steady).join("\n")
    })
}
