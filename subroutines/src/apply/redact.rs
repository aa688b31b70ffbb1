//! Servers and webhooks quote what they refuse, and Helm values hold passwords.

use serde_json::Value;

use crate::yaml;

const MASK: &str = "<value>";

/// Where an object keeps what must not be shown.
const SENSITIVE: [&str; 5] =
    ["/spec/values", "/spec/postRenderers", "/spec/source/helm/values", "/data", "/stringData"];

/// `message` without any value of `objects`.
pub(super) fn redact(message: &str, objects: &[&Value]) -> String {
    let mut values = Vec::new();
    for part in objects.iter().flat_map(|object| SENSITIVE.map(|at| object.pointer(at))).flatten() {
        collect(part, &mut values);
        if let Some(parsed) = part.as_str().and_then(|text| yaml::parse(text).ok()) {
            collect(&parsed, &mut values);
        }
    }
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));

    let mut hidden = vec![false; message.len()];
    for value in values.iter().filter(|value| !value.trim().is_empty()) {
        for (start, _) in message.match_indices(value.as_str()) {
            let end = start + value.len();
            // Hiding every "a" or "1" inside other words would leave nothing to read.
            let is_own_word = !message[..start].ends_with(char::is_alphanumeric)
                && !message[end..].starts_with(char::is_alphanumeric);
            if value.len() >= 6 || is_own_word {
                hidden[start..end].fill(true);
            }
        }
    }
    let mut shown = String::new();
    for (index, character) in message.char_indices() {
        if !hidden[index] {
            shown.push(character);
        } else if index == 0 || !hidden[index - 1] {
            shown.push_str(MASK);
        }
    }
    shown
}

fn collect(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
        Value::Object(entries) => entries.values().for_each(|entry| collect(entry, found)),
        Value::Number(number) => found.push(number.to_string()),
        Value::String(text) => {
            // It may come back whole, line by line, or escaped as Go escapes JSON.
            let quoted = value.to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            let html_safe =
                escaped.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
            found.extend([text.clone(), escaped.to_owned(), html_safe]);
            found.extend(text.lines().map(|line| line.trim().to_owned()));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_go_and_the_rest_stays_readable() {
        let release = json!({"spec": {"values": {"db": {"password": "hun\"ter<2"}, "pin": 4711, "tier": "a"}}});
        let application =
            json!({"spec": {"source": {"helm": {"values": "token: s3cret-token\n"}}}});
        let message =
            r#"a bad value "hun\"ter\u003c2", pin 4711 and Xs3cret-tokenX are not allowed"#;
        assert_eq!(
            redact(message, &[&release, &application]),
            r#"<value> bad value "<value>", pin <value> and X<value>X are not allowed"#
        );
    }
}
