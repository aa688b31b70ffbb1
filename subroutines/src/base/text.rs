//! Lists, counts and quoted errors in messages.

use std::collections::BTreeSet;
use std::fmt::Display;

/// How many items [`some_of`] names.
pub(crate) const SHOWN_ITEMS: usize = 5;

/// The first few of `items` and how many more there are, so that a message stays readable.
pub fn some_of(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> =
        items.by_ref().take(SHOWN_ITEMS).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}

/// `text`, cut to at most `limit` bytes.
pub fn clipped(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
    }
    text
}

/// Whether two errors say the same, apart from the order of their parts and from what changes with
/// every try: ports, times, ids and counts. A version is not noise.
pub(crate) fn differs_only_in_noise(a: &str, b: &str) -> bool {
    fn words(text: &str) -> BTreeSet<&str> {
        let is_version = |word: &str| word.matches('.').count() == 2;
        text.split(|c: char| !c.is_alphanumeric() && c != '.')
            .filter(|word| is_version(word) || !word.contains(|c: char| c.is_ascii_digit()))
            .collect()
    }
    words(a) == words(b)
}

/// The first of the `known` words that `word` spells, or nearly spells.
pub(crate) fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known.into_iter().find(|candidate| {
        let allowed = if candidate.len() > 7 { 2 } else { 1 };
        word.len().abs_diff(candidate.len()) <= allowed
            && strsim::osa_distance(&word, &candidate.to_lowercase()) <= allowed
    })
}
