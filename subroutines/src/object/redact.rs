//! Servers, webhooks and Helm quote what they refuse, and Helm values hold passwords.

use std::collections::HashSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Rules;
use crate::base::text::clipped;
use crate::base::yaml;

const MASK: &str = "<value>";
const MAX_CONTROLLER_MESSAGE: usize = 600;
/// A shorter value is hidden only where it stands as a word of its own. Hiding every "a" or "1"
/// inside other words would leave nothing to read.
const DISTINCTIVE_LENGTH: usize = 6;

/// Of base64, which no word of a message matches by chance.
const PIECE_LENGTH: usize = 8;

/// What every status shows anyway, and a value may well repeat.
const NAME_AND_NAMESPACE: [&str; 2] = ["/metadata/name", "/metadata/namespace"];

const SECRET_WORDS: [&str; 11] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "kubeconfig",
    "connectionstring",
    "authorization",
    "dockerconfig",
];
const SECRET_ENDINGS: [&str; 6] = ["key", "keys", "pass", "pwd", "dsn", "salt"];
/// These name a Secret, and are none.
const REFERENCES: [&str; 4] = ["secretname", "secretref", "secretkeyref", "pullsecrets"];

/// Whether what is under a key is secret, if the key tells.
pub fn is_secret_key(key: &str) -> Option<bool> {
    let key: String =
        key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase();
    if REFERENCES.iter().any(|ending| key.ends_with(ending)) {
        return Some(false);
    }
    let is_secret = SECRET_WORDS.iter().any(|word| key.contains(word))
        || SECRET_ENDINGS.iter().any(|ending| key.ends_with(ending));
    is_secret.then_some(true)
}

/// Whether a text holds a private key, a URL with a password, or a secret's name with a value.
pub fn looks_secret(text: &str) -> bool {
    secret_looking_parts(text).next().is_some()
}

/// `message` without any sensitive value of `objects`.
pub(crate) fn redact(message: &str, rules: &Rules, objects: &[&Value]) -> String {
    let data = objects.iter().flat_map(|object| quoted_data(message, object));
    hide(message, quoted_values(message, rules, objects).into_iter().chain(data))
}

/// What a controller says about `object`, as one line that is fit for a status. A chart can make
/// secrets of its own, so whatever looks like one goes too.
pub(crate) fn controller_message(message: &str, rules: &Rules, object: &Value) -> String {
    let parts =
        quoted_values(message, rules, &[object]).into_iter().chain(secret_looking_parts(message));
    let shown = hide(message, parts);
    let words = shown.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    clipped(line, MAX_CONTROLLER_MESSAGE)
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
        let is_public = public.iter().any(|it| it.start <= place.start && place.end <= it.end);
        (place.len() >= DISTINCTIVE_LENGTH || is_own_word) && !is_public
    };
    values.flat_map(|value| places(value)).filter(must_go).collect()
}

/// Every piece of a Secret's data. That is too long to be quoted whole.
fn quoted_data(message: &str, object: &Value) -> Vec<Range<usize>> {
    let Some(data) = object["data"].as_object() else { return Vec::new() };
    let pieces = || message.as_bytes().windows(PIECE_LENGTH);
    let in_message: HashSet<&[u8]> = pieces().collect();
    let in_data =
        data.values().filter_map(Value::as_str).flat_map(|it| it.as_bytes().windows(PIECE_LENGTH));
    let quoted: HashSet<&[u8]> = in_data.filter(|piece| in_message.contains(piece)).collect();
    let places = pieces().enumerate().filter(|(_, piece)| quoted.contains(piece));
    places.map(|(start, _)| start..start + PIECE_LENGTH).collect()
}

fn secret_looking_parts(text: &str) -> impl Iterator<Item = Range<usize>> {
    let private_key = text.find("PRIVATE KEY").map(|start| start..text.len());
    let url_passwords = text.match_indices("://").filter_map(|(position, marker)| {
        let start = position + marker.len();
        let (login, _) = text[start..].split(char::is_whitespace).next()?.split_once('@')?;
        let (user, _) = login.split_once(':').filter(|(user, _)| !user.contains('/'))?;
        Some(start + user.len() + 1..start + login.len())
    });
    let assigned = text.match_indices(['=', ':']).filter_map(|(position, _)| {
        let before = text[..position].trim_end_matches([' ', '"', '\'', '\\']);
        let name = before.rsplit(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next()?;
        let rest = text[position + 1..].trim_start();
        let quoted = rest.strip_prefix('"').and_then(|inside| Some(inside.find('"')? + 2));
        let length = quoted.or_else(|| rest.find(char::is_whitespace)).unwrap_or(rest.len());
        let start = text.len() - rest.len();
        (is_secret_key(name) == Some(true)).then_some(start..start + length)
    });
    private_key.into_iter().chain(url_passwords).chain(assigned)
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
            // It may come back whole, line by line, escaped as Go escapes JSON, or as a
            // Secret holds it.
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
    fn a_controllers_message_keeps_its_cause_and_loses_every_secret() {
        let release = json!({
            "metadata": {"name": "api"},
            "spec": {"values": {"name": "api", "replicas": 1, "tag": "1.0.0", "pw": "hunter2!"}},
            "status": {"lastAttemptedRevision": "1.0.0+ab12"},
        });
        let message = "chart api@1.0.0+ab12: patch {\"pw\":\"aHVudGVyMiE=\",\"token\":\"made up\"}\n\
            \tfrom https://ci:generated@host with DB_PASSWORD=other is invalid";
        assert_eq!(
            controller_message(message, &RULES, &release),
            "chart api@1.0.0+ab12: patch {\"pw\":\"<value>\",\"token\":<value>} \
            from https://ci:<value>@host with DB_PASSWORD=<value> is invalid"
        );
    }
}
