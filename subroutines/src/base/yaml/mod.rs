//! YAML as Go's Kubernetes tools read it: version 1.1, turned into JSON.
//!
//! Serde's YAML readers differ from Go in keys, merges and numbers, and any such difference would
//! change a user's Helm values. So the tree is built here, from a parser's events.

mod flow;
mod locate;
mod read;
mod scalar;
#[cfg(test)]
mod tests;

pub(crate) use flow::to_flow_bytes;
pub use locate::{Lines, line_of};
pub use read::{Error, Loss, documents, documents_and_losses};
pub(crate) use read::{MAX_DEPTH, documents_within};
use serde_json::Value;

/// The first document that is not empty, or null.
pub fn parse(text: &str) -> Result<Value, Error> {
    Ok(documents(text)?.into_iter().find(|document| !document.is_null()).unwrap_or_default())
}

/// Whether `text` would be read as false or zero without its quotes.
pub(crate) fn means_off(text: &str) -> bool {
    scalar::plain(text.trim()).is_some_and(|value| value == false || value == 0)
}

/// YAML with sorted keys, which both Go and [`parse`] read back as `value`.
pub fn to_string(value: &Value) -> String {
    // Folding would make one long line of a diff look like several changes.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    // Reading turns 1.0 into 1, in JSON too.
    let is_same = |read_back| read_back == *value || parse(&value.to_string()) == Ok(read_back);
    serde_saphyr::to_string_with_options(value, options)
        .ok()
        .filter(|text| parse(text).is_ok_and(is_same))
        // JSON is YAML too, and leaves no doubt about any string.
        .unwrap_or_else(|| format!("{value}\n"))
}
