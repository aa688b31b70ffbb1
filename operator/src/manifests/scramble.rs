//! Other values of the same form, which show what a chart makes of a Secret.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// Changes each text and number, and keeps its form, so that the chart still takes the value. A switch stays.
pub(super) fn scramble(value: &mut Value) {
    let next = |c: char| match c {
        'f' => 'a',
        'z' => 'g',
        'F' => 'A',
        'Z' => 'G',
        '9' => '1',
        _ if c.is_ascii_alphanumeric() => char::from(c as u8 + 1),
        _ if c.is_alphanumeric() => 'x',
        _ => c,
    };
    match value {
        Value::Object(entries) => entries.values_mut().for_each(scramble),
        Value::Array(items) => items.iter_mut().for_each(scramble),
        Value::Number(number) => {
            *value =
                number.as_i64().map_or(json!(number.as_f64().unwrap_or_default() * 1.5), |it| {
                    json!(it.wrapping_add(1))
                })
        }
        Value::String(text) if ["", "true", "false"].contains(&text.as_str()) => {}
        Value::String(text) => {
            let other = String::from_iter(text.chars().map(next));
            *text = if other == *text { format!("x{other}") } else { other };
        }
        Value::Bool(_) | Value::Null => {}
    }
}

pub(super) fn collect_keys(value: &Value, keys: &mut BTreeSet<String>) {
    keys.extend(value.as_object().into_iter().flat_map(|map| map.keys().cloned()));
    let inner = value
        .as_object()
        .into_iter()
        .flat_map(|map| map.values())
        .chain(value.as_array().into_iter().flatten());
    inner.for_each(|inner| collect_keys(inner, keys));
}

/// Changes these `keys`, wherever a map has them.
pub(super) fn scramble_keys(value: &mut Value, keys: &BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| scramble_keys(item, keys)),
        Value::Object(entries) => {
            for (key, mut entry) in std::mem::take(entries) {
                scramble_keys(&mut entry, keys);
                let mut other = Value::from(key.as_str());
                scramble(&mut other);
                entries.insert(
                    other.as_str().filter(|_| keys.contains(&key)).map_or(key, String::from),
                    entry,
                );
            }
        }
        _ => {}
    }
}
