//! JSON values, read and merged as Helm users expect.

use serde_json::Value;

/// Appends `entry` to a `list` that lacks the entry, and that may be null. Anything but a list stays as it is, so that
/// the API server refuses that field by name.
pub(crate) fn add_once(list: &mut Value, entry: Value) {
    match list {
        Value::Array(all) if !all.contains(&entry) => all.push(entry),
        Value::Null => *list = vec![entry].into(),
        _ => {}
    }
}

/// Removes the matching entries from the list `key` of an object's `spec`, and the list with its last entry.
pub(crate) fn remove_entries(object: &mut Value, key: &str, matches: impl Fn(&Value) -> bool) {
    let Some(Value::Object(spec)) = object.get_mut("spec") else { return };
    if let Some(Value::Array(all)) = spec.get_mut(key)
        && all.extract_if(.., |entry| matches(entry)).count() > 0
        && all.is_empty()
    {
        spec.remove(key);
    }
}

/// Whether a value counts as switched on: anything but null, false, zero and empty.
pub(crate) fn is_on(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(on) => *on,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
    }
}

/// Maps merge key by key. Anything else, null too, replaces what is below it.
pub fn merge(lower: &mut Value, higher: Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => {
            for (key, value) in higher {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, higher) => *lower = higher,
    }
}
