//! From parser events to JSON, in bounded memory.

use crate::base::effort;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, Tag};
use serde_json::{Map, Value};

use super::scalar;
use crate::base::{MAP_WEIGHT, NODE_WEIGHT, Path, Step};

pub(crate) const MAX_DEPTH: usize = 64;

/// What a text of up to 1 MiB may grow to in memory, aliases expanded.
const MAX_WEIGHT: usize = 64 << 20;

const MAX_REPEATS: usize = 10;
const LOSS_WEIGHT: usize = 256;

/// The prefix that `!!` stands for, and the standard tag names that a value can have.
const YAML_TAGS: &str = "tag:yaml.org,2002:";
const TAG_NAMES: [&str; 7] = ["binary", "bool", "float", "int", "null", "str", "timestamp"];

/// Why a text is not usable YAML. The error never quotes the text, which may hold passwords.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// The line number, counted from 1.
    pub line: usize,
    pub message: String,
}

/// A place where valid YAML drops something that the user wrote.
#[derive(Clone)]
pub struct Loss {
    /// The line number, counted from 1.
    pub line: usize,
    pub message: String,
    /// The path, within the document, of a value that a tag or an anchor has swallowed.
    pub(crate) swallowed: Option<Path>,
    /// The anchor that has swallowed the value. An anchor that an alias uses is no mistake.
    anchor: Option<usize>,
}

/// Every document of `text`. An empty document is null.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    Ok(documents_and_losses(text)?.0)
}

/// Like [`documents`], with the first few keys that are repeated and the values that are swallowed.
pub fn documents_and_losses(text: &str) -> Result<(Vec<Value>, Vec<Loss>), Error> {
    documents_within(text, MAX_WEIGHT.saturating_mul(text.len().div_ceil(1 << 20).max(1)))
}

/// Like [`documents_and_losses`], in at most `budget` bytes of memory.
pub(crate) fn documents_within(
    text: &str,
    budget: usize,
) -> Result<(Vec<Value>, Vec<Loss>), Error> {
    let mut reader = Composer {
        events: Events::new(text),
        anchors: HashMap::new(),
        aliased: HashSet::new(),
        repeats: Vec::new(),
        swallowed: Vec::new(),
        spent: 0,
        budget,
    };
    let mut documents = Vec::new();
    loop {
        match reader.events.next()? {
            Event::StreamEnd { .. } => return Ok((documents, reader.into_losses())),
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
    /// Each anchored node with its weight, which every alias pays again, and what is swallowed in it.
    anchors: HashMap<usize, (YamlNode, usize, Vec<Loss>)>,
    aliased: HashSet<usize>,
    repeats: Vec<Loss>,
    /// Each path grows at its start, as the maps and lists around the value end.
    swallowed: Vec<Loss>,
    spent: usize,
    budget: usize,
}

impl<'a> Composer<'a> {
    fn into_losses(mut self) -> Vec<Loss> {
        self.swallowed.retain(|loss| loss.anchor.is_none_or(|id| !self.aliased.contains(&id)));
        self.repeats.extend(self.swallowed);
        self.repeats
    }

    /// An unquoted password that begins with `!` or `&` is read as a tag or an anchor.
    fn note_swallowed(
        &mut self,
        is_empty: bool,
        tag: Option<&Tag>,
        anchor: Option<usize>,
    ) -> Result<(), Error> {
        let is_own_tag = |tag: &Tag| {
            tag.suffix_in_namespace(YAML_TAGS).is_none_or(|name| !TAG_NAMES.contains(&&*name))
        };
        let (sign, what, anchor) = match (tag, anchor) {
            (Some(tag), _) if is_own_tag(tag) => ('!', "a tag", None),
            (None, Some(anchor)) if is_empty => ('&', "an anchor", Some(anchor)),
            _ => return Ok(()),
        };
        self.spend(LOSS_WEIGHT)?;
        let message = format!(
            "the value begins with `{sign}`, so YAML reads {what} and drops it; quote the value"
        );
        let (line, swallowed) = (self.events.span.start.line(), Some(Path::default()));
        self.swallowed.push(Loss { line, message, swallowed, anchor });
        Ok(())
    }

    /// Prepends `step` to the path of each swallowed value after the first `count`.
    fn place_swallowed(&mut self, count: usize, step: impl Fn() -> Step) -> Result<(), Error> {
        for index in count..self.swallowed.len() {
            let step = step();
            self.spend(NODE_WEIGHT + if let Step::Key(key) = &step { key.len() } else { 0 })?;
            self.swallowed[index].swallowed.get_or_insert_default().0.insert(0, step);
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<YamlNode, Error> {
        self.check_depth(depth)?;
        let (anchor, spent_before) = (event.anchor_id(), self.spent);
        let swallowed_before = self.swallowed.len();
        self.spend(NODE_WEIGHT)?;
        let node = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.spend(value.len())?;
                if matches!(style, ScalarStyle::Plain { .. }) {
                    // The parser gives `~` for a value that is not there.
                    let is_empty =
                        value.is_empty() || (value == "~" && self.events.span.is_empty());
                    self.note_swallowed(is_empty, tag.as_deref(), anchor)?;
                }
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
            let inside = self.swallowed[swallowed_before..].to_vec();
            self.anchors.insert(anchor, (node.clone(), weight, inside));
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, Error> {
        if tag.is_some_and(|tag| {
            tag.suffix_in_namespace(YAML_TAGS).is_some_and(|name| name == "binary")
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
            let swallowed_before = self.swallowed.len();
            let item = match self.events.next()? {
                Event::SequenceEnd { .. } => return Ok(YamlNode { value: items.into(), height }),
                event => self.node(event, depth + 1)?,
            };
            self.place_swallowed(swallowed_before, || Step::Index(items.len()))?;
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
                let line = self.events.span.start.line();
                self.repeats.push(Loss { line, message, swallowed: None, anchor: None });
            }
            let (event, swallowed_before) = (self.events.next()?, self.swallowed.len());
            let entry = self.node(event, depth + 1)?;
            height = height.max(entry.height + 1);
            match key {
                Some(key) => {
                    self.place_swallowed(swallowed_before, || Step::Key(key.clone()))?;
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

    /// `<<` overwrites the keys above it. In a list of maps, the first map wins.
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
        let Some((node, weight, swallowed)) = self.anchors.get(&anchor).cloned() else {
            return Err(self.events.error("an alias stands inside its own anchor"));
        };
        self.check_depth(depth + node.height)?;
        self.spend(weight)?;
        self.aliased.insert(anchor);
        self.swallowed.extend(swallowed);
        Ok(node)
    }

    fn check_depth(&self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH {
            return Err(self.events.error(format!("nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(())
    }

    fn spend(&mut self, weight: usize) -> Result<(), Error> {
        effort::spend(weight);
        self.spent += weight;
        if self.spent > self.budget {
            let limit = self.budget >> 20;
            let message = format!("with its aliases expanded it needs more than {limit} MiB");
            return Err(self.events.error(message));
        }
        Ok(())
    }
}
