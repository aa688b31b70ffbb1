//! From a path back to a line. It runs only for errors, so parsing need not keep positions.

use granit_parser::Event;

use super::read::{Error, Events};
use crate::base::path::{Path, Step};

/// The line of `path` in the document with that index, or of its nearest ancestor that is written
/// there.
pub fn line_of(text: &str, document: usize, path: &Path) -> Option<usize> {
    let mut events = Events::new(text);
    let mut seen = 0;
    loop {
        let event = events.next().ok()?;
        if event.is_node() {
            let line = search(&mut events, &event, (seen == document).then_some(&path.0)).ok()?;
            if seen == document {
                return line;
            }
            seen += 1;
        }
    }
}

/// Consumes the node that begins with `first`, looking for `desired` inside it.
fn search(
    events: &mut Events<'_>,
    first: &Event<'_>,
    desired: Option<&[Step]>,
) -> Result<Option<usize>, Error> {
    let is_map = matches!(first, Event::MappingStart { .. });
    if !is_map && !matches!(first, Event::SequenceStart { .. }) {
        return Ok(None);
    }
    let mut found = None;
    for index in 0.. {
        let mut event = events.next()?;
        if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
            break;
        }
        let line = events.span.start.line();
        let rest = desired.and_then(<[Step]>::split_first).and_then(|(step, rest)| {
            let is_here = match step {
                Step::Key(key) => is_map && event.scalar().is_some_and(|(text, _)| text == key),
                Step::Index(desired) => !is_map && *desired == index,
            };
            is_here.then_some(rest)
        });
        if is_map {
            search(events, &event, None)?;
            event = events.next()?;
        }
        let inside = search(events, &event, rest)?;
        // No early return: of a repeated key, the last one counts.
        if rest.is_some() {
            found = inside.or(Some(line));
        }
    }
    Ok(found)
}
