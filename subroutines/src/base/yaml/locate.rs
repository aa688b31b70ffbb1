//! Finds the line of a path. Only messages need lines, so parsing need not keep positions.

use std::collections::BTreeMap;

use granit_parser::Event;

use super::read::{Error, Events};
use crate::base::{Path, Step};

/// The line of every key and list item in a text.
pub struct Lines {
    documents: Vec<Children>,
}

/// The keys or items of a node, each with its line.
#[derive(Default)]
struct Children(BTreeMap<Step, (usize, Children)>);

impl Lines {
    /// Indexes the documents that come before any syntax error.
    pub fn of(text: &str) -> Self {
        let (mut events, mut documents) = (Events::new(text), Vec::new());
        while let Ok(event) = events.next() {
            if event.is_node() {
                let Ok(document) = children(&mut events, &event) else { break };
                documents.push(document);
            }
        }
        Self { documents }
    }

    /// The line of `path` in the document with that index, or of its nearest ancestor that is
    /// written there.
    pub fn line_of(&self, document: usize, path: &Path) -> Option<usize> {
        let mut children = self.documents.get(document)?;
        let lines = path.0.iter().map_while(|step| {
            let (line, inside) = children.0.get(step)?;
            children = inside;
            Some(*line)
        });
        lines.last()
    }
}

/// [`Lines::line_of`], for a single path.
pub fn line_of(text: &str, document: usize, path: &Path) -> Option<usize> {
    Lines::of(text).line_of(document, path)
}

/// Consumes the node that begins with `first`.
fn children(events: &mut Events<'_>, first: &Event<'_>) -> Result<Children, Error> {
    let (is_map, mut found) = (matches!(first, Event::MappingStart { .. }), Children::default());
    if !is_map && !matches!(first, Event::SequenceStart { .. }) {
        return Ok(found);
    }
    for index in 0.. {
        let mut event = events.next()?;
        if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
            break;
        }
        let (line, mut step) = (events.span.start.line(), Some(Step::Index(index)));
        if is_map {
            step = event.scalar().map(|(key, _)| Step::Key(key.into()));
            children(events, &event)?;
            event = events.next()?;
        }
        let inside = children(events, &event)?;
        // Of a repeated key, the last one counts.
        found.0.extend(step.map(|step| (step, (line, inside))));
    }
    Ok(found)
}
