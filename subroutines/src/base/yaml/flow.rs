//! JSON that means the same when it is read as YAML, as the API server reads every apply.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value};

/// YAML looks only 1,024 characters ahead for a key's colon, and an escape takes six.
const MAX_PLAIN_KEY: usize = 1000 / 6;

/// The result is also valid JSON, unless `value` has a very long key.
pub(crate) fn to_flow_bytes(value: &Value) -> serde_json::Result<Vec<u8>> {
    let flow = Flow { marks_keys: has_long_key(value) };
    let mut serializer = Serializer::with_formatter(Vec::new(), flow);
    value.serialize(&mut serializer)?;
    Ok(serializer.into_inner())
}

fn has_long_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_long_key),
        Value::Object(map) => {
            map.iter().any(|(key, entry)| key.len() > MAX_PLAIN_KEY || has_long_key(entry))
        }
        _ => false,
    }
}

struct Flow {
    marks_keys: bool,
}

impl Formatter for Flow {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        text: &str,
    ) -> io::Result<()> {
        // YAML refuses these characters, or takes them for the end of a line.
        let needs_escape = |c| {
            matches!(
                c,
                '\u{7f}'
                    ..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
        };
        for part in text.split_inclusive(needs_escape) {
            writer.write_all(part.trim_end_matches(needs_escape).as_bytes())?;
            if let Some(last) = part.chars().next_back().filter(|c| needs_escape(*c)) {
                write!(writer, "\\u{:04x}", u32::from(last))?;
            }
        }
        Ok(())
    }

    fn begin_object_key<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        first: bool,
    ) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b"," })?;
        writer.write_all(if self.marks_keys { b"? " } else { b"" })
    }
}
