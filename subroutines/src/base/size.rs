//! Estimates of what JSON takes, as text and as a tree in memory.

use serde_json::Value;

/// A map allocates room for eleven entries at once.
pub(crate) const MAP_WEIGHT: usize = 640;
pub(crate) const NODE_WEIGHT: usize = 48;

#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    /// The value's bytes as JSON text.
    pub text: usize,
    /// The value's bytes as a tree in memory.
    pub memory: usize,
    pub depth: usize,
    /// What YAML would add to the text, and for how many lines.
    pub indentation: usize,
    lines: usize,
}

impl Size {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::of_string(text),
            Value::Array(items) => Self::around(NODE_WEIGHT, items.iter().map(Self::of)),
            Value::Object(map) => {
                let parts =
                    map.iter().flat_map(|(key, entry)| [Self::of_string(key), Self::of(entry)]);
                Self::around(NODE_WEIGHT + MAP_WEIGHT, parts)
            }
            Value::Number(number) => Self::scalar(number.to_string().len() + 1, 0),
            _ => Self::scalar(6, 0),
        }
    }

    fn of_string(text: &str) -> Self {
        let count = |is_counted: fn(&u8) -> bool| text.bytes().filter(is_counted).count();
        let escapes = 5 * count(|byte| *byte < b' ') + count(|byte| matches!(byte, b'"' | b'\\'));
        Self {
            lines: 1 + count(|byte| *byte == b'\n'),
            ..Self::scalar(text.len() + escapes + 3, text.len())
        }
    }

    fn scalar(text: usize, memory: usize) -> Self {
        Self { text, memory: NODE_WEIGHT + memory, lines: 1, ..Self::default() }
    }

    fn around(memory: usize, parts: impl Iterator<Item = Self>) -> Self {
        parts.fold(Self { text: 2, memory, lines: 1, ..Self::default() }, |all, part| Self {
            text: all.text + part.text,
            memory: all.memory + part.memory,
            depth: all.depth.max(part.depth + 1),
            indentation: all.indentation + part.indentation + 2 * part.lines,
            lines: all.lines + part.lines,
        })
    }
}

/// The memory that `json` would take as a tree, estimated without parsing.
pub(crate) fn memory_for(json: &str) -> usize {
    let (mut memory, mut is_in_string, mut is_escaped) = (json.len(), false, false);
    for byte in json.bytes() {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            _ if is_in_string => {}
            b'{' => memory += MAP_WEIGHT + NODE_WEIGHT,
            b',' | b':' | b'[' => memory += NODE_WEIGHT,
            _ => {}
        }
    }
    memory
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn braces_in_a_string_are_no_maps() {
        let [text, maps] =
            [json!(["\"{}{}\\", 1]), json!([{}, {}])].map(|value| memory_for(&value.to_string()));
        assert!(text < MAP_WEIGHT && maps > 2 * MAP_WEIGHT, "{text} {maps}");
    }
}
