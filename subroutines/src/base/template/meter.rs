//! Counts a template's work, so that the same input is accepted or refused on any machine and under
//! any load.
//!
//! The engine copies each value that it reads and has no hook for that. So a template is rewritten
//! to pass every value through a counting function. The rewrite also spells out `else with`, which
//! the engine lacks. The rewrite keeps all line numbers.

use crate::base::effort;
use std::cell::Cell;
use std::fmt::Write;

use gtmpl_ng::{Func, FuncError, Value as Go};

use super::scan::{Code, TemplateAction};

/// Work is counted in bytes copied. A node or a call costs the bytes that take about as long to copy.
pub(super) const NODE_COST: usize = 64;
const CALL_COST: usize = 256;

const COUNT: &str = "countWork";
pub(super) const FUNCTION: (&str, Func) = (COUNT, count);

thread_local! {
    /// The engine's functions are plain pointers, which can carry nothing.
    static WORK_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Runs a rewritten template, and takes its work from `left`. At 0 the template fails.
pub(super) fn metered<T>(left: &mut usize, run: impl FnOnce() -> T) -> T {
    WORK_LEFT.set(*left);
    let result = run();
    *left = WORK_LEFT.get();
    result
}

/// Takes a cost and a value, and returns the value.
fn count(arguments: &[Go]) -> Result<Go, FuncError> {
    let [Go::Number(cost), value] = arguments else {
        return Err(FuncError::UnableToConvertFromValue);
    };
    let cost = cost.as_u64().and_then(|cost| usize::try_from(cost).ok()).unwrap_or_default();
    let cost = cost.saturating_add(CALL_COST + weight(value));
    effort::spend(cost);
    WORK_LEFT.set(WORK_LEFT.get().saturating_sub(cost));
    if WORK_LEFT.get() == 0 {
        return Err(FuncError::Generic("no work is left".into()));
    }
    Ok(value.clone())
}

fn weight(value: &Go) -> usize {
    NODE_COST
        + match value {
            Go::String(text) => text.len(),
            Go::Array(items) => items.iter().map(weight).sum(),
            Go::Map(map) | Go::Object(map) => map.iter().map(|(k, v)| k.len() + weight(v)).sum(),
            _ => 0,
        }
}

pub(super) fn rewrite(code: &Code<'_>) -> String {
    // The engine reports the syntax error.
    let Some(tail) = code.tail else { return code.text.to_owned() };
    // For each open block, how many `end`s it needs besides its own.
    let (mut text, mut blocks) = (String::new(), Vec::<usize>::new());
    for action in &code.actions {
        text += action.before;
        text += if action.trims_left { "{{-" } else { "{{" };
        write_inside(action, &mut text);
        match (action.word(0), action.word(1), blocks.last_mut()) {
            ("if" | "with", ..) => blocks.push(0),
            ("range" | "define" | "block", ..) => {
                blocks.push(0);
                let _ = write!(text, "}}}}{{{{{COUNT} 0 ``");
            }
            ("else", "with", Some(ends)) => *ends += 1,
            ("end", ..) => text += &"}}{{end".repeat(blocks.pop().unwrap_or_default()),
            _ => {}
        }
        text += if action.trims_right { " -}}" } else { "}}" };
    }
    text + tail
}

fn write_inside(action: &TemplateAction<'_>, text: &mut String) {
    let start = action.pipeline_start();
    if start == action.tokens.len() {
        *text += action.inside.strip_suffix(' ').unwrap_or(action.inside);
        return;
    }
    for (index, token) in action.tokens.iter().enumerate() {
        *text += token.gap;
        let is_argument = index > start && !matches!(action.word(index - 1), "(" | "|");
        let _ = match token.text {
            "with" if index == 1 && action.word(0) == "else" => write!(text, "}}}}{{{{with"),
            end @ ("|" | ")") => write!(text, " | {COUNT} 0 {end}"),
            read if is_argument && action.reads_at(index) => write!(text, "({COUNT} 0 {read})"),
            other => write!(text, "{other}"),
        };
    }
    let _ = write!(text, " | {COUNT} {}", action.inside.len());
    text.extend(action.inside[action.inside.trim_end().len()..].matches('\n'));
}
