//! JSON values, read and merged as Helm users expect.

use serde_json::Value;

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
pub(crate) fn merge(lower: &mut Value, higher: Value) {
    match (lower, higher) {
        (Value::Object(lower), Value::Object(higher)) => {
            for (key, value) in higher {
                merge(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, higher) => *lower = higher,
    }
}
