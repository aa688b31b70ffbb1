//! What can be said of a controller's message that may quote a Secret.
//!
//! The operator does not read the Secrets that a release uses, so it cannot look for their content.
//! The operator repeats only words that it knows.

use itertools::Itertools;
use serde_json::Value;

use crate::base::clipped;

/// How Flux begins a message. Up to the first colon there are then only names and versions.
const HEADINGS: [&str; 2] = ["Helm ", "could not resolve "];
const MAX_HEADING: usize = 300;

/// Phrases of Helm and the API server, each with its meaning.
const CAUSES: [(&str, &str); 18] = [
    ("timeout waiting for", "a workload did not become ready in time"),
    ("context deadline exceeded", "the time ran out"),
    ("stalled resources", "a workload has failed"),
    ("failed pre-", "a hook has failed"),
    ("failed post-", "a hook has failed"),
    ("hooks failed", "a hook has failed"),
    ("specifications of the schema", "the values do not fit the chart's schema"),
    ("execution error at", "the chart refuses the values"),
    ("error calling", "a template has failed"),
    ("parse error", "the chart does not render"),
    ("has no value", "the value has a comma, and its entry of valuesFrom lacks `literal: true`"),
    ("is immutable", "a field is immutable"),
    ("is invalid", "an object is invalid"),
    ("exceeded quota", "a quota is exceeded"),
    ("is forbidden", "a request is forbidden"),
    ("denied the request", "an admission webhook has refused an object"),
    ("no matches for kind", "a CRD is missing"),
    ("not found", "a namespace, an object or a key was not found"),
];

/// Whether the release `object` reads a Secret, or `message` is about a Secret that was refused.
pub(super) fn may_quote_a_secret(message: &str, object: &Value) -> bool {
    let spec = &object["spec"];
    let references = [&spec["valuesFrom"], &spec["postBuild"]["substituteFrom"]];
    let mut references = references.into_iter().filter_map(Value::as_array).flatten();
    let names_one = ["kind Secret", "Kind=Secret", "Secret \"", "Secret/", "as a Secret"];
    references.any(|reference| reference["kind"] == "Secret")
        || spec["decryption"].is_object()
        || (names_one.iter().any(|name| message.contains(name)) && message.contains("nvalid"))
}

pub(super) fn gist(message: &str) -> String {
    let heading = message.split_once(": ").map(|(heading, _)| heading);
    let heading = heading.filter(|heading| HEADINGS.iter().any(|start| heading.starts_with(start)));
    let cause = CAUSES.iter().find(|(words, _)| message.contains(words)).map(|(_, cause)| *cause);
    let heading = heading.map(|heading| clipped(heading.to_owned(), MAX_HEADING));
    let known = heading.as_deref().into_iter().chain(cause).join(": ");
    let rest = "the full message may quote a Secret, so only `kubectl describe` shows that message";
    if known.is_empty() { rest.to_owned() } else { format!("{known}; {rest}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_heading_and_a_known_cause_are_repeated() {
        let release = json!({"spec": {"valuesFrom": [{"kind": "Secret", "name": "db"}]}});
        let heading =
            "could not resolve Secret chart values reference 'data/db' with key 'password'";
        for (message, start) in [
            (
                format!("{heading}: key \"second\" has no value"),
                format!("{heading}: the value has a comma"),
            ),
            (
                "Helm upgrade failed for release a/b: second is too short".into(),
                "Helm upgrade failed for release a/b; ".into(),
            ),
            ("second: no".into(), "the full message".into()),
        ] {
            assert!(may_quote_a_secret(&message, &release));
            let shown = gist(&message);
            assert!(shown.starts_with(&start) && !shown.contains("second"), "{shown}");
        }
    }

    #[test]
    fn a_refused_secret_is_not_quoted_whatever_the_release() {
        let refusal = r#"cannot patch "db" with kind Secret: "" is invalid: patch: Invalid value: "c2Vjb25k""#;
        assert!(may_quote_a_secret(refusal, &Value::Null));
        assert!(!may_quote_a_secret(r#"ConfigMap "db" is invalid"#, &Value::Null));
    }
}
