//! Lists and counts in messages.

use std::fmt::Display;

/// The first few of `items` and how many more there are, so that a message stays readable.
pub(crate) fn some_of(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => {}
        more => shown.push(format!("and {more} more")),
    }
    shown.join(separator)
}

/// `text`, cut to at most `limit` bytes.
pub(crate) fn clipped(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit.saturating_sub(3)));
        text.push_str("...");
    }
    text
}
