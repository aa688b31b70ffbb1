//! What can be told about a template before the engine parses it.

use super::Error;

/// The engine recurses on parentheses and on `else if`, and an overflowed stack ends the process.
const MAX_PARENTHESES: usize = 32;
const MAX_BRANCHES: usize = 100;

pub(super) fn check_nesting(text: &str) -> Result<(), Error> {
    let (mut depth, mut branches) = (0_usize, 0);
    for word in code(text).split_inclusive(|c: char| !c.is_alphanumeric()) {
        depth =
            (depth + usize::from(word.ends_with('('))).saturating_sub(word.ends_with(')').into());
        branches += usize::from(word.starts_with("else"));
        if depth > MAX_PARENTHESES || branches > MAX_BRANCHES {
            return Err(Error::PastLimit("nesting"));
        }
    }
    Ok(())
}

/// The actions of `text`, without their string literals and comments.
pub(super) fn code(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some((_, action)) = rest.split_once("{{") {
        rest = action;
        while let Some(next) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
            let after = &rest[next.len_utf8()..];
            rest = match next {
                '"' | '\'' | '`' => after_literal(after, next),
                '/' if after.starts_with('*') => after.split_once("*/").map_or("", |(_, end)| end),
                _ => {
                    code.push(next);
                    after
                }
            };
        }
        code.push(' ');
    }
    code
}

fn after_literal(text: &str, quote: char) -> &str {
    let mut chars = text.chars();
    while let Some(c) = chars.next().filter(|c| *c != quote) {
        if c == '\\' && quote != '`' {
            chars.next();
        }
    }
    chars.as_str()
}
