//! What can be told about a template before the engine parses it.

use super::TemplateError;

/// The engine recurses on parentheses and on `else if`, and an overflowed stack ends the process.
const MAX_PARENTHESES: usize = 32;
const MAX_BRANCHES: usize = 100;

/// How deep the engine lets templates call each other.
const MAX_CALL_DEPTH: usize = 100;

/// The actions of a template, one a line, without their string literals and comments.
pub(super) struct Code(String);

impl Code {
    pub fn of(text: &str) -> Self {
        Self(code(text))
    }

    pub fn check_nesting(&self) -> Result<(), TemplateError> {
        let mut depth = 0_usize;
        let too_deep = self.0.chars().any(|c| {
            depth = (depth + usize::from(c == '(')).saturating_sub((c == ')').into());
            depth > MAX_PARENTHESES
        });
        let is_branch =
            |action: &&str| words(action).next() == Some("else") && words(action).nth(1).is_some();
        if too_deep || self.0.lines().filter(is_branch).count() > MAX_BRANCHES {
            return Err(TemplateError::PastLimit("nesting"));
        }
        Ok(())
    }

    pub fn uses_root(&self) -> bool {
        words(&self.0).any(|word| word == "." || word == "$")
    }

    /// An upper bound: the operands of one action, the variables, and the dots of enclosing blocks.
    pub fn values_at_once(&self) -> usize {
        let count = |desired: &[&str]| words(&self.0).filter(|word| desired.contains(word)).count();
        let operands = self.0.lines().map(|action| words(action).count()).max().unwrap_or_default();
        let per_call =
            1 + operands + self.0.matches(":=").count() + count(&["with", "range"]).min(64);
        per_call * if count(&["template", "block"]) > 0 { MAX_CALL_DEPTH } else { 1 }
    }
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '$' | '_'))
        .filter(|word| !word.is_empty())
}

fn code(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some((_, action)) = rest.split_once("{{") {
        rest = action;
        while let Some(next) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
            let after = &rest[next.len_utf8()..];
            rest = match next {
                '"' | '\'' | '`' => after_literal(after, next),
                '/' if after.starts_with('*') => after.split_once("*/").map_or("", |(_, end)| end),
                _ => {
                    code.push(if next.is_whitespace() { ' ' } else { next });
                    after
                }
            };
        }
        code.push('\n');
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
