//! Hides what looks secret. It goes by names and shapes, so it errs towards hiding.

use platform_mesh_subroutines::object::redact::{is_secret_key, looks_secret};
use serde_json::Value;

const HIDDEN: &str = "(hidden)";
const CHANGED: &str = "(hidden, changed)";

/// `value` with its secrets hidden. One that differs from its place in `earlier` says so.
pub(super) fn masked(value: &Value, earlier: Option<&Value>) -> Value {
    mask(value, earlier, false)
}

fn mask(value: &Value, earlier: Option<&Value>, is_secret: bool) -> Value {
    match value {
        Value::Object(entries) => {
            // The shape of a container's `env`.
            let names_a_secret = value["name"].as_str().and_then(is_secret_key) == Some(true);
            let entry = |(key, entry): (&String, _)| {
                let is_secret =
                    is_secret_key(key).unwrap_or(is_secret || (names_a_secret && key == "value"));
                (key.clone(), mask(entry, earlier.and_then(|it| it.get(key)), is_secret))
            };
            entries.iter().map(entry).collect()
        }
        Value::Array(items) => {
            let earlier_items = earlier.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            // An item that only moved has not changed.
            let item = |(index, item)| {
                let counterpart =
                    earlier_items.iter().find(|it| *it == item).or(earlier_items.get(index));
                mask(item, counterpart, is_secret)
            };
            items.iter().enumerate().map(item).collect()
        }
        Value::Null | Value::Bool(_) => value.clone(),
        _ if !is_secret && !value.as_str().is_some_and(looks_secret) => value.clone(),
        _ if earlier.is_some_and(|earlier| earlier != value) => CHANGED.into(),
        _ => HIDDEN.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_hidden_wherever_they_stand() {
        for secret in [
            json!({"adminPassword": "hunter2"}),
            json!({"API_KEY": 1234567}),
            json!({"credentials": {"list": [{"a": "hunter2"}]}}),
            json!({"env": [{"name": "DB_PASS", "value": "hunter2"}]}),
            json!({"uri": "postgres://shop:hunter2@db/shop"}),
            json!({"args": ["--client-secret=hunter2"]}),
            json!({"config": "user: a\n\"token\": hunter2\n"}),
            json!({"pem": "-----BEGIN EC PRIVATE KEY-----\nhunter2"}),
        ] {
            let shown = masked(&secret, None).to_string();
            assert!(
                shown.contains(HIDDEN) && !shown.contains("hunter2") && !shown.contains("1234567"),
                "{shown}"
            );
        }
    }

    #[test]
    fn references_switches_and_addresses_stay() {
        let harmless = json!({
            "kubeConfig": {"secretRef": {"name": "runtime"}},
            "tls": {"secretName": "domain"},
            "automountServiceAccountToken": false,
            "image": "oci://registry.example.com/shop/api:1.0@sha256:abc",
        });
        assert_eq!(masked(&harmless, None), harmless);
    }

    #[test]
    fn a_change_shows_without_its_value() {
        let (before, after) =
            (json!({"token": "a", "password": "b"}), json!({"token": "a", "password": "c"}));
        assert_eq!(masked(&after, Some(&before)), json!({"token": HIDDEN, "password": CHANGED}));
    }
}
