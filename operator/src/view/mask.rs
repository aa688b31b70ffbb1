//! Hides what looks secret. The rules go by names and shapes, so they err towards hiding.

use base64::prelude::{BASE64_STANDARD, Engine};
use platform_mesh_subroutines::base::{is_object_name, yaml};
use platform_mesh_subroutines::object::redact::{
    has_password_argument, is_secret_key, looks_secret, names_a_secret,
    without_secret_looking_parts,
};
use serde_json::Value;

pub(super) const HIDDEN: &str = "(hidden)";
pub(super) const CHANGED: &str = "(hidden, changed)";
pub(super) const UNSTEADY: &str = "(differs at each rendering)";
/// A shorter secret is also a part of harmless texts, and so counts only as a whole text.
const MIN_PART: usize = 6;

/// No name, version or address is longer.
const MAX_WORD: usize = 253;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hiding {
    Nothing,
    Secrets,
    /// The level for text that is posted. No list of patterns finds every password in a script.
    SecretsAndFreeText,
}

impl Hiding {
    /// Whoever asks for the secrets gets the text too.
    pub fn and_free_text(self) -> Self {
        if self == Self::Nothing { self } else { Self::SecretsAndFreeText }
    }

    /// An object before and after, as they are shown.
    pub(super) fn masked_pair(
        self,
        before: Option<&Value>,
        after: Option<&Value>,
    ) -> (Option<Value>, Option<Value>) {
        (before.map(|old| self.masked(old, None)), after.map(|new| self.masked(new, before)))
    }

    /// The texts among Helm `values` that are hidden as secrets, also as a Secret's data has them. A chart can put
    /// such a text under any name.
    pub fn hidden_texts(self, values: &Value) -> Vec<String> {
        let mut texts = Vec::new();
        if self != Self::Nothing {
            collect_hidden(values, &masked(values, None), &mut texts);
        }
        texts.into_iter().flat_map(|text| [BASE64_STANDARD.encode(text), text.to_owned()]).collect()
    }

    /// Another program's `message` without the `hidden_texts`, and without what looks like a secret.
    pub fn without(message: &str, hidden_texts: &[String]) -> String {
        let message = hidden_texts
            .iter()
            .fold(message.to_owned(), |message, text| message.replace(text, HIDDEN));
        without_secret_looking_parts(&message)
    }

    /// `value` as it is shown. A hidden value that differs from its place in `earlier` is marked changed.
    pub(super) fn masked(self, value: &Value, earlier: Option<&Value>) -> Value {
        match self {
            Self::Nothing => value.clone(),
            Self::Secrets => masked(value, earlier),
            Self::SecretsAndFreeText => {
                let mut shown = masked(value, earlier);
                summarise(&mut shown, earlier, "");
                shown
            }
        }
    }
}

fn collect_hidden<'a>(value: &'a Value, shown: &Value, texts: &mut Vec<&'a str>) {
    match value {
        Value::Object(entries) => {
            entries.iter().for_each(|(key, entry)| collect_hidden(entry, &shown[key], texts))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| collect_hidden(item, &shown[index], texts)),
        Value::String(text) if !text.is_empty() && value != shown => texts.push(text),
        _ => {}
    }
}

/// Whether `text` gives one of the `hidden_texts` away.
pub(super) fn has_any_of(text: &str, hidden_texts: &[String]) -> bool {
    hidden_texts
        .iter()
        .any(|hidden| text == hidden || (hidden.len() >= MIN_PART && text.contains(hidden)))
}

/// Whether the text stands in place of a value already.
fn is_label(text: &str) -> bool {
    [HIDDEN, CHANGED, UNSTEADY].contains(&text)
}

fn masked(value: &Value, earlier: Option<&Value>) -> Value {
    mask(value, earlier, "", false)
}

/// Replaces each free text by its size. `parent` is the nearest key above `value`.
fn summarise(value: &mut Value, earlier: Option<&Value>, parent: &str) {
    match value {
        Value::Object(entries) => {
            for (key, entry) in entries {
                summarise(entry, earlier.and_then(|old| old.get(key)), key);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let counterpart = counterpart(item, index, earlier);
                summarise(item, counterpart, parent);
            }
        }
        Value::String(text) if !is_label(text) => {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._/:@+".contains(c);
            if is_command(parent) || text.len() > MAX_WORD || !text.chars().all(is_plain) {
                let is_changed = earlier.is_some_and(|earlier| earlier != text.as_str());
                let changed = if is_changed { ", changed" } else { "" };
                *text = format!("(text, {} bytes{changed})", text.len());
            }
        }
        _ => {}
    }
}

fn is_command(key: &str) -> bool {
    let key = key.to_lowercase();
    ["args", "arguments", "command", "commands", "flags"].iter().any(|end| key.ends_with(end))
}

/// What an item of a list was in the `earlier` list. An item that only moved has not changed.
fn counterpart<'a>(item: &Value, index: usize, earlier: Option<&'a Value>) -> Option<&'a Value> {
    let earlier = earlier?.as_array()?;
    earlier.iter().find(|other| *other == item).or(earlier.get(index))
}

/// The words of commands, each of which is a text or a list of texts.
fn words_of<'a>(commands: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    let items = |command: &'a Value| {
        command.as_array().map_or(std::slice::from_ref(command), Vec::as_slice)
    };
    let texts = commands.into_iter().flat_map(items).filter_map(Value::as_str);
    texts.flat_map(str::split_whitespace).collect()
}

/// `parent` is the nearest key above `value`.
fn mask(value: &Value, earlier: Option<&Value>, parent: &str, is_secret: bool) -> Value {
    match value {
        Value::Object(entries) => {
            let entry = |(key, entry): (&String, _)| {
                let is_secret = is_secret_field(parent, value, key).unwrap_or(is_secret);
                (key.clone(), mask(entry, earlier.and_then(|old| old.get(key)), key, is_secret))
            };
            entries.iter().map(entry).collect()
        }
        Value::Array(items) => {
            let is_secret = is_secret || has_password_argument(&words_of([value]));
            let item = |(index, item): (usize, _)| {
                let counterpart = counterpart(item, index, earlier);
                let follows_flag =
                    index.checked_sub(1).is_some_and(|before| is_secret_flag(&items[before]));
                mask(item, counterpart, parent, is_secret || (follows_flag && !is_flag(item)))
            };
            items.iter().enumerate().map(item).collect()
        }
        Value::Null | Value::Bool(_) => value.clone(),
        Value::String(text) if is_label(text) => value.clone(),
        _ if !is_secret && !value.as_str().is_some_and(holds_a_secret) => value.clone(),
        _ if earlier.is_some_and(|earlier| earlier != value) => CHANGED.into(),
        _ => HIDDEN.into(),
    }
}

/// Whether what `map` has under `key` is secret, if the key and its neighbours tell.
fn is_secret_field(parent: &str, map: &Value, key: &str) -> Option<bool> {
    let is_under =
        |endings: &[&str]| endings.iter().any(|end| parent.to_lowercase().ends_with(end));
    let has = |other: &str| !map[other].is_null();
    let is_secret_name = |field: &str| map[field].as_str().and_then(is_secret_key) == Some(true);
    let is_name = map[key].as_str().is_some_and(is_object_name);
    match key {
        "data" | "stringData" if map["kind"] == "Secret" || has("type") => Some(true),
        "stringData" => Some(true),
        "args" if has_password_argument(&words_of([&map["command"], &map["args"]])) => Some(true),
        // A container's `env`, Helm's parameters, and a JSON patch.
        "value" if ["name", "key", "path"].into_iter().any(is_secret_name) => Some(true),
        // A reference to one key of a Secret, a toleration, or a selector.
        "key" if has("operator") || has("effect") || has("value") => Some(false),
        "key"
            if is_reference(map)
                && is_under(&["ref", "secret", "secrets", "selector", "configmap"]) =>
        {
            Some(false)
        }
        "name" | "namespace" if is_name && is_reference(map) => Some(false),
        "secretKey" if has("secretName") && is_words(&map[key]) => Some(false),
        "secret" if is_name && is_under(&["providerconnections"]) => Some(false),
        _ => match is_secret_key(key) {
            // A key that should name a Secret may hold the secret value itself.
            Some(false) if map[key].is_string() => Some(!is_plain_word(&map[key])),
            other => other,
        },
    }
}

/// Whether `map` has only a Secret's name, perhaps with a key of that Secret.
fn is_reference(map: &Value) -> bool {
    let is_known = |key: &String| ["name", "namespace", "key", "optional"].contains(&key.as_str());
    map["name"].is_string()
        && map.as_object().is_some_and(|map| map.keys().all(is_known))
        && map.get("key").is_none_or(is_plain_word)
}

/// Whether `value` consists of words, as `admin-password` does and no generated key does.
fn is_words(value: &Value) -> bool {
    let is_word = |part: &str| part.len() <= 16 && part.chars().all(|c| c.is_ascii_alphabetic());
    value.as_str().is_some_and(|text| text.split(['-', '_', '.']).all(is_word))
}

fn is_plain_word(value: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._/".contains(c);
    value.as_str().is_some_and(|text| text.len() <= MAX_WORD && text.chars().all(is_plain))
}

fn is_flag(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("--"))
}

/// Whether `value` is a flag such as `--password`, whose secret is the next argument.
fn is_secret_flag(value: &Value) -> bool {
    let flag = value.as_str().filter(|text| text.starts_with('-') && !text.contains('='));
    flag.and_then(is_secret_key) == Some(true)
}

/// A text may be YAML or JSON, as an `env` list or a manifest for Helm's `tpl` is.
fn holds_a_secret(text: &str) -> bool {
    let is_structured = |document: &&Value| document.is_object() || document.is_array();
    let changes = |document: &Value| masked(document, None) != *document;
    match text.contains([':', '[']).then(|| yaml::documents(text)) {
        _ if looks_secret(text) || names_a_secret(text) => true,
        Some(Ok(documents)) => documents.iter().filter(is_structured).any(changes),
        // Templates keep the text from being parsed, so each line is checked.
        Some(Err(_)) => text.lines().filter_map(|line| line.split_once(':')).any(|(key, value)| {
            let (key, value) = (key.trim_start_matches([' ', '-']), value.trim());
            (key == "kind" && value == "Secret")
                || (key == "name" && is_secret_key(value) == Some(true))
        }),
        None => false,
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
            json!({"extra": [{"kind": "Secret", "stringData": {"a": "hunter2"}, "data": {"b": "hunter2"}}]}),
            json!({"extra": "kind: Secret\ndata:\n  a: hunter2\n"}),
            json!({"extra": "kind: Secret\nmetadata: {{ include \"x\" . }}: {\ndata:\n  a: hunter2\n"}),
            json!({"args": ["--password", "hunter2"]}),
            json!({"command": "serve --admin-token 'hunter2' --port 80"}),
            json!({"extraEnv": "- name: DB_PASSWORD\n  value: hunter2\n"}),
            json!({"extraEnv": "{{- if .x }}\n- name: DB_PASSWORD\n  value: hunter2\n{{- end }}"}),
            json!({"patch": "- op: add\n  path: /data/password\n  value: hunter2"}),
            json!({"slack_api_url": "https://chat.example.com/hunter2"}),
            json!({"url": "https://hooks.example.com/services/T0/B0/hunter2"}),
            json!({"url": "https://files.example.com/a?sv=1&sig=hunter2"}),
            json!({"url": "https://hunter2hunter2hunter2hunter2@git.example.com/a"}),
            json!({"header": "Bearer hunter2"}),
            json!({"s3": {"secretName": "login", "secretKey": "wJalr/hunter2"}}),
            json!({"webhook": {"path": "/hook", "secret": "hunter2"}}),
            json!({"replicaSecret": "hunter2"}),
            json!({"url": "app:hunter2@tcp(db:3306)/shop"}),
            json!({"github": "ghp_hunter2hunter2hunter2"}),
            json!({"clientSecret": "hunter2"}),
            json!({"keys": [{"name": "first", "key": "hunter2"}]}),
            json!({"imagePullSecret": "{\"auths\": {\"a\": \"hunter2\"}}"}),
            json!({"initScript": "CREATE USER app WITH PASSWORD 'hunter2';"}),
            json!({"initScript": "CREATE USER app IDENTIFIED BY 'hunter2';"}),
            json!({"redisConf": "port 6379\nrequirepass hunter2\n"}),
            json!({"redisConf": "masterauth hunter2"}),
            json!({"redisConf": "user default on >hunter2 ~* +@all"}),
            json!({"usersXml": "<password>hunter2</password>"}),
            json!({"usersXml": "<password_sha256_hex>\n  hunter2\n</password_sha256_hex>"}),
            json!({"outputs": "[OUTPUT]\n    HTTP_Passwd hunter2\n"}),
            json!({"erlangCookie": "hunter2"}),
            json!({"env": [{"name": "NEO4J_AUTH", "value": "neo4j/hunter2"}]}),
            json!({"script": "echo root:hunter2 | chpasswd"}),
            json!({"haproxy": "stats auth admin:hunter2"}),
            json!({"npmrc": "_auth=hunter2"}),
            json!({"script": "mc alias set local http://minio admin hunter2"}),
            json!({"snmpd": "rocommunity hunter2"}),
            json!({"userlist": {"app": "hunter2"}}),
            json!({"script": "mysql -uroot -phunter2 shop"}),
            json!({"script": "curl -u admin:hunter2 https://example.com"}),
            json!({"probe": ["redis-cli", "-a", "hunter2", "ping"]}),
            json!({"command": ["/usr/bin/mysqladmin"], "args": ["ping", "-phunter2"]}),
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
                   "kubeconfigSecret": "some-name",
        "s3": {"secretKeyRef": {"name": "s3", "key": "oauth2-client-secret"}, "caSecret": "ca", "passwordSecret": "db"},
                   "auth": {"existingSecret": "db", "existingSecretPasswordKey": "admin-password"},
                   "passwordSecret": {"name": "db", "key": "password"},
                   "env": [{"name": "DB_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}],
                   "valuesFrom": [{"kind": "Secret", "name": "db", "valuesKey": "password", "targetPath": "auth.password"}],
                   "providerConnections": [{"secret": "portal-kubeconfig", "path": "root"}],
                   "tolerations": [{"key": "dedicated", "operator": "Exists"}],
                   "nginx": "location / {\n  proxy_pass http://api;\n}",
                   "setup": "mkdir -p /data && ls -a",
                   "args": ["--use-token", "--port", "80"],
                   "chart": "oci://localhost:5000/shop/api@sha256:abc",
                   "automountServiceAccountToken": false,
                   "image": "oci://registry.example.com/shop/api:1.0@sha256:abc",
               });
        assert_eq!(masked(&harmless, None), harmless);
    }

    #[test]
    fn what_is_posted_has_only_the_size_of_free_text() {
        let before = json!({"tag": "1.2", "motd": "a b", "args": ["-x"], "token": "t"});
        let after = json!({"tag": "1.3", "motd": "a c", "args": ["-x"], "token": "t"});
        assert_eq!(
            Hiding::SecretsAndFreeText.masked(&after, Some(&before)),
            json!({"tag": "1.3", "motd": "(text, 3 bytes, changed)", "args": ["(text, 2 bytes)"], "token": HIDDEN})
        );
    }

    #[test]
    fn a_change_shows_without_its_value() {
        let (before, after) =
            (json!({"token": "a", "password": "b"}), json!({"token": "a", "password": "c"}));
        assert_eq!(masked(&after, Some(&before)), json!({"token": HIDDEN, "password": CHANGED}));
    }
}
