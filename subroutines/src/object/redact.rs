//! Servers, webhooks and Helm quote what they refuse, and Helm values hold passwords.

use std::collections::HashSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde_json::Value;

use super::Rules;
use super::gist::{gist, may_quote_a_secret};
use super::secrets::secret_looking_parts;
pub use super::secrets::{has_password_argument, is_secret_key, looks_secret, names_a_secret};
use crate::base::{clipped, yaml};

const MASK: &str = "<value>";
const MAX_CONTROLLER_MESSAGE: usize = 600;
/// A shorter value is hidden only where it stands as a word of its own. Hiding every "a" or "1"
/// inside other words would leave nothing to read.
const DISTINCTIVE_LENGTH: usize = 6;

/// A value that is one of these words gives nothing away between two other words.
const PROSE: [&str; 20] = [
    "a", "all", "an", "and", "any", "as", "be", "error", "for", "in", "is", "no", "not", "of",
    "on", "or", "the", "to", "valid", "with",
];

/// A piece of base64 of this length matches no word of a message by chance.
const PIECE_LENGTH: usize = 8;

/// Every status shows the name and the namespace anyway, and a value may well repeat them.
const NAME_AND_NAMESPACE: [&str; 2] = ["/metadata/name", "/metadata/namespace"];

/// `message` without any sensitive value of `objects`.
pub(crate) fn redact(message: &str, rules: &Rules, objects: &[&Value]) -> String {
    let data = objects.iter().flat_map(|object| quoted_data(message, object));
    hide(message, quoted_values(message, rules, objects).into_iter().chain(data))
}

/// What a controller says about `object`, as one line that is fit for a status. A chart can make
/// secrets of its own, so whatever looks like a secret is hidden too.
pub(crate) fn controller_message(message: &str, rules: &Rules, object: &Value) -> String {
    if may_quote_a_secret(message, object) {
        return gist(message);
    }
    let parts =
        quoted_values(message, rules, &[object]).into_iter().chain(secret_looking_parts(message));
    let shown = hide(message, parts);
    let words = shown.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).join(" ");
    clipped(line, MAX_CONTROLLER_MESSAGE)
}

/// Another program's `message` without the parts that look like secrets.
pub fn without_secret_looking_parts(message: &str) -> String {
    hide(message, secret_looking_parts(message))
}

fn quoted_values(message: &str, rules: &Rules, objects: &[&Value]) -> Vec<Range<usize>> {
    let at = |pointers: &'static [&str]| {
        objects.iter().flat_map(|object| pointers.iter().filter_map(|at| object.pointer(at)))
    };
    let places = |text: &str| -> Vec<Range<usize>> {
        message.match_indices(text).map(|(start, found)| start..start + found.len()).collect()
    };
    let mut values = Vec::new();
    for part in at(rules.sensitive) {
        collect(part, &mut values);
        if let Some(parsed) = part.as_str().and_then(|text| yaml::parse(text).ok()) {
            collect(&parsed, &mut values);
        }
    }
    let public: Vec<_> = at(&NAME_AND_NAMESPACE)
        .chain(at(rules.public))
        .filter_map(Value::as_str)
        .flat_map(places)
        .collect();

    let values = values.iter().filter(|value| !value.trim().is_empty());
    let must_go = |place: &Range<usize>| {
        let is_own_word = !message[..place.start].ends_with(char::is_alphanumeric)
            && !message[place.end..].starts_with(char::is_alphanumeric);
        let is_in_prose = PROSE.contains(&&message[place.clone()])
            && message[..place.start].ends_with(' ')
            && message[place.end..].starts_with(' ');
        let is_public =
            public.iter().any(|name| name.start <= place.start && place.end <= name.end);
        (place.len() >= DISTINCTIVE_LENGTH || is_own_word) && !is_in_prose && !is_public
    };
    values.flat_map(|value| places(value)).filter(must_go).collect()
}

/// Where `message` quotes any piece of a Secret's data. The data is too long to be quoted whole.
fn quoted_data(message: &str, object: &Value) -> Vec<Range<usize>> {
    let Some(data) = object["data"].as_object() else { return Vec::new() };
    let pieces = || message.as_bytes().windows(PIECE_LENGTH);
    let in_message: HashSet<&[u8]> = pieces().collect();
    let in_data = data
        .values()
        .filter_map(Value::as_str)
        .flat_map(|text| text.as_bytes().windows(PIECE_LENGTH));
    let quoted: HashSet<&[u8]> = in_data.filter(|piece| in_message.contains(piece)).collect();
    let places = pieces().enumerate().filter(|(_, piece)| quoted.contains(piece));
    places.map(|(start, _)| start..start + PIECE_LENGTH).collect()
}

fn hide(message: &str, parts: impl IntoIterator<Item = Range<usize>>) -> String {
    let mut hidden = vec![false; message.len()];
    for part in parts {
        hidden[part].fill(true);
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
        Value::Array(items) => {
            for item in items {
                collect(item, found);
            }
        }
        Value::Object(entries) => {
            for entry in entries.values() {
                collect(entry, found);
            }
        }
        Value::Number(number) => found.push(number.to_string()),
        Value::String(text) => {
            // A message may quote the text whole, line by line, escaped as Go escapes JSON, or in
            // base64.
            let quoted = value.to_string();
            let escaped = &quoted[1..quoted.len() - 1];
            let html_safe =
                escaped.replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026");
            found.extend([
                text.clone(),
                escaped.to_owned(),
                html_safe,
                BASE64_STANDARD.encode(text),
            ]);
            found.extend(text.lines().map(|line| line.trim().to_owned()));
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const RULES: Rules = Rules {
        sensitive: &["/spec/values", "/spec/source/helm/values"],
        public: &["/status/lastAttemptedRevision"],
        ..Rules::DEFAULT
    };

    #[test]
    fn values_go_and_the_rest_stays_readable() {
        let release = json!({"spec": {"values": {"db": {"password": "hun\"ter<2"}, "pin": 4711, "tier": "a"}}});
        let application =
            json!({"spec": {"source": {"helm": {"values": "token: s3cret-token\n"}}}});
        let message =
            r#"a bad value "hun\"ter\u003c2", pin 4711 and Xs3cret-tokenX are not allowed"#;
        assert_eq!(
            redact(message, &RULES, &[&release, &application]),
            r#"<value> bad value "<value>", pin <value> and X<value>X are not allowed"#
        );
    }

    #[test]
    fn a_value_that_is_a_common_word_goes_only_where_it_is_quoted() {
        let release = json!({"spec": {"values": {"tier": "a"}}});
        assert_eq!(
            redact(r#"Invalid value: "a": a valid config key is needed"#, &RULES, &[&release]),
            r#"Invalid value: "<value>": a valid config key is needed"#
        );
    }

    #[test]
    fn a_controllers_message_keeps_its_cause_and_loses_every_secret() {
        let release = json!({
            "metadata": {"name": "api"},
            "spec": {"values": {"name": "api", "replicas": 1, "tag": "1.0.0", "x": "hunter2!"}},
            "status": {"lastAttemptedRevision": "1.0.0+ab12"},
        });
        let message = "chart api@1.0.0+ab12: patch {\"x\":\"aHVudGVyMiE=\",\"token\":\"made up\"}\n\
            \tfrom https://ci:generated@host with DB_PASSWORD=other is invalid";
        assert_eq!(
            controller_message(message, &RULES, &release),
            "chart api@1.0.0+ab12: patch {\"x\":\"<value>\",\"token\":<value>} \
            from https://ci:<value>@host with DB_PASSWORD=<value> is invalid"
        );
    }
}
