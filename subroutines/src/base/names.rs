//! Kubernetes' rules for names, so that a bad name is refused before anything is written.

use crate::base::Digest;

/// A rule for a piece of text, and how to explain it.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub allows: fn(&str) -> bool,
    pub expected: &'static str,
}

/// Whether Kubernetes allows this name for most kinds of object.
pub fn is_object_name(name: &str) -> bool {
    (OBJECT_NAME.allows)(name)
}

pub fn is_namespace(name: &str) -> bool {
    (NAMESPACE.allows)(name)
}

pub(crate) const OBJECT_NAME: Rule = Rule {
    allows: is_subdomain,
    expected: "a Kubernetes name (lower-case letters, digits, '-' and '.', at most 253)",
};

pub(crate) const HELM_RELEASE_NAME: Rule = Rule {
    allows: |name| name.len() <= 53 && is_subdomain(name),
    expected: "a Helm release name (lower-case letters, digits, '-' and '.', at most 53)",
};

pub(crate) const NAMESPACE: Rule = Rule {
    allows: |name| name.len() <= 63 && is_dns_part(name),
    expected: "a namespace name (lower-case letters, digits and '-', at most 63)",
};

pub(crate) const METADATA_KEY: Rule = Rule {
    allows: |key| match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_text(name),
        None => is_label_text(key),
    },
    expected: "a label or annotation key ([domain/]name, the name at most 63 characters)",
};

pub(crate) const LABEL_VALUE: Rule = Rule {
    allows: |value| value.is_empty() || is_label_text(value),
    expected: "a label value (letters, digits, '-', '_' and '.', at most 63)",
};

fn is_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_part)
}

fn is_dns_part(part: &str) -> bool {
    is_word(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_label_text(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_word(text: &str, is_letter: fn(char) -> bool, inside_only: &str) -> bool {
    text.starts_with(is_letter)
        && text.ends_with(is_letter)
        && text.chars().all(|c| is_letter(c) || inside_only.contains(c))
}

/// `name` if it has at most `limit` bytes; otherwise its beginning and a hash of the whole.
pub(crate) fn shortened(name: &str, limit: usize) -> String {
    if name.len() <= limit {
        return name.to_owned();
    }
    let hash = Digest::of(name).short();
    let head = &name[..name.floor_char_boundary(limit.saturating_sub(hash.len() + 1))];
    format!("{}-{hash}", head.trim_end_matches(['.', '-']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortened_names_stay_valid_and_distinct() {
        let long = |last: char| format!("{}{last}", "a.".repeat(100));
        let (one, other) = (shortened(&long('x'), 63), shortened(&long('y'), 63));
        assert_ne!(one, other);
        assert!((LABEL_VALUE.allows)(&one) && (OBJECT_NAME.allows)(&one), "{one}");
    }

    #[test]
    fn text_that_could_change_a_selector_or_url_is_no_name() {
        for text in ["", "A", "a,b=c", "a/b", "..", "-a", "a.", "a b", "é"] {
            assert!(!(OBJECT_NAME.allows)(text), "{text}");
        }
    }
}
