//! From parser events to JSON, in bounded memory.

use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde_json::{Map, Value};

use super::scalar;
use crate::base::size::{MAP_WEIGHT, NODE_WEIGHT};

pub(crate) const MAX_DEPTH: usize = 64;

/// What a text of up to 1 MiB may grow to in memory, aliases expanded.
const MAX_WEIGHT: usize = 64 << 20;

const MAX_REPEATS: usize = 10;

/// Why a text is not usable YAML. It never quotes the text, which may hold passwords.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

/// A key that a map has twice. That is valid, and loses the first value.
pub struct RepeatedKey {
    /// Of the later one, counted from 1.
    pub line: usize,
    /// Says so, with the remedy.
    pub message: String,
}

/// Every document of `text`; an empty one is null.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    Ok(documents_and_repeats(text)?.0)
}

/// Like [`documents`], with the first few keys that are repeated.
pub fn documents_and_repeats(text: &str) -> Result<(Vec<Value>, Vec<RepeatedKey>), Error> {
    documents_within(text, MAX_WEIGHT.saturating_mul(text.len().div_ceil(1 << 20).max(1)))
}

/// Like [`documents_and_repeats`], in at most `budget` bytes of memory.
pub(crate) fn documents_within(
    text: &str,
    budget: usize,
) -> Result<(Vec<Value>, Vec<RepeatedKey>), Error> {
    let (events, anchors, repeats) = (Events::new(text), HashMap::new(), Vec::new());
    let mut reader = Composer { events, anchors, repeats, spent: 0, budget };
    let mut documents = Vec::new();
    loop {
        match reader.events.next()? {
            Event::StreamEnd { .. } => return Ok((documents, reader.repeats)),
            event if event.is_node() => documents.push(reader.node(event, 0)?.value),
            _ => {}
        }
    }
}

/// A parser that knows which line it is on.
pub(super) struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    pub span: Span,
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str) -> Self {
        let options = granit_parser::options! { block_scalar_eof_without_line_feed: true };
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        Self { parser: Parser::new_from_str_with_options(text, options), span: Span::default() }
    }

    pub fn next(&mut self) -> Result<Event<'a>, Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.span = span;
                Ok(event)
            }
            Some(Err(error)) => Err(Error { line: error.marker().line(), message: error.info() }),
            None => Err(self.error("the text ends too early")),
        }
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error { line: self.span.start.line(), message: message.into() }
    }
}

#[derive(Clone)]
struct YamlNode {
    value: Value,
    height: usize,
}

struct Composer<'a> {
    events: Events<'a>,
    /// Each anchored node with its weight, which every alias pays again.
    anchors: HashMap<usize, (YamlNode, usize)>,
    repeats: Vec<RepeatedKey>,
    spent: usize,
    budget: usize,
}

impl<'a> Composer<'a> {
    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<YamlNode, Error> {
        self.check_depth(depth)?;
        let (anchor, spent_before) = (event.anchor_id(), self.spent);
        self.spend(NODE_WEIGHT)?;
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.spend(value.len())?;
                YamlNode { value: self.scalar(&value, style, tag.as_deref())?, height: 0 }
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth)?,
            _ => return Err(self.events.error("expected a value")),
        };
        if let Some(anchor) = anchor {
            let weight = self.spent - spent_before;
            self.spend(weight)?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        if tag.is_some_and(|tag| {
            tag.suffix_in_namespace("tag:yaml.org,2002:").is_some_and(|name| name == "binary")
        }) {
            let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
            let bytes = bytes.map_err(|_| self.events.error("a !!binary value is not base64"))?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        let is_typed = match tag {
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        if !is_typed {
            return Ok(text.into());
        }
        scalar::plain(text)
            .ok_or_else(|| self.events.error("infinity and NaN cannot be stored; quote the value"))
    }

    fn list(&mut self, depth: usize) -> Result<YamlNode, Error> {
        let (mut items, mut height) = (Vec::new(), 0);
        loop {
            let item = match self.events.next()? {
                Event::SequenceEnd { .. } => return Ok(YamlNode { value: items.into(), height }),
                event => self.node(event, depth + 1)?,
            };
            height = height.max(item.height + 1);
            items.push(item.value);
        }
    }

    fn map(&mut self, depth: usize) -> Result<YamlNode, Error> {
        self.spend(MAP_WEIGHT)?;
        // A key that came with `<<` is there to be replaced.
        let (mut entries, mut merged, mut height) = (Map::new(), HashSet::new(), 0);
        loop {
            let key = match self.events.next()? {
                Event::MappingEnd { .. } => return Ok(YamlNode { value: entries.into(), height }),
                event if matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. }))) => None,
                event => Some(self.key(event, depth)?),
            };
            if let Some(key) = key.as_ref().filter(|key| !merged.remove(*key))
                && entries.contains_key(key)
                && self.repeats.len() < MAX_REPEATS
            {
                let message = format!(
                    "the key {key:?} stands twice, and the first one is lost; join the two"
                );
                self.repeats.push(RepeatedKey { line: self.events.span.start.line(), message });
            }
            let event = self.events.next()?;
            let entry = self.node(event, depth + 1)?;
            height = height.max(entry.height + 1);
            match key {
                Some(key) => {
                    entries.insert(key, entry.value);
                }
                None => {
                    let maps = self.to_merge(entry.value)?;
                    merged.extend(maps.keys().cloned());
                    entries.extend(maps);
                }
            }
        }
    }

    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Error> {
        match self.node(event, depth + 1)?.value {
            Value::String(key) => Ok(key),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(key.to_string()),
            Value::Null => Err(self.events.error("a key is null")),
            _ => {
                Err(self.events.error("a key is a map or list; a template needs quotes around it"))
            }
        }
    }

    /// `<<` overwrites the keys above it. In a list of maps, the first one wins.
    fn to_merge(&self, merged: Value) -> Result<Map<String, Value>, Error> {
        let mut entries = Map::new();
        let maps = match merged {
            Value::Array(maps) => maps,
            map => vec![map],
        };
        for map in maps.into_iter().rev() {
            let Value::Object(map) = map else {
                return Err(self.events.error("`<<` needs a map or a list of maps"));
            };
            entries.extend(map);
        }
        Ok(entries)
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<YamlNode, Error> {
        let Some((node, weight)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.events.error("an alias stands inside its own anchor"));
        };
        self.check_depth(depth + node.height)?;
        self.spend(weight)?;
        Ok(node)
    }

    fn check_depth(&self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(self.events.error(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn spend(&mut self, weight: usize) -> Result<(), Error> {
        self.spent += weight;
        if self.spent > self.budget {
            let limit = self.budget >> 20;
            let message = format!("with its aliases expanded it needs more than {limit} MiB");
            return Err(self.events.error(message));
        }
        Ok(())
    }
}
