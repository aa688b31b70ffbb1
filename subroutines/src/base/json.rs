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

/// The JSON merge patch that leads from `before` to `after`. What stays the same keeps its field manager.
pub fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let dropped =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    dropped
        .chain(changed.map(|(key, value)| (key.clone(), merge_patch(&before[key], value))))
        .collect()
}

/// The items of a list, and none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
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
