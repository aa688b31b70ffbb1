//! A template as a list of actions. The engine does not show its parse tree, so whatever must be
//! known or changed before a template runs is found here.

use std::collections::BTreeSet;

use super::TemplateError;

/// The engine recurses on parentheses and on `else if`, and an overflowed stack ends the process.
const MAX_PARENTHESES: usize = 32;
const MAX_BRANCHES: usize = 100;

/// How deep the engine lets templates call each other.
pub(super) const MAX_CALL_DEPTH: usize = 100;

pub(crate) struct Code<'a> {
    pub(super) text: &'a str,
    pub(super) actions: Vec<TemplateAction<'a>>,
    /// What follows the last action. `None` if that action is not closed.
    pub(super) tail: Option<&'a str>,
}

/// What stands between `{{` and `}}`.
#[derive(Default)]
pub(super) struct TemplateAction<'a> {
    /// The text since the action before.
    pub before: &'a str,
    pub inside: &'a str,
    pub trims_left: bool,
    pub trims_right: bool,
    /// A comment has no tokens.
    pub tokens: Vec<Lexeme<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Lexeme<'a> {
    /// The white space before the token.
    pub gap: &'a str,
    pub text: &'a str,
}

impl<'a> Code<'a> {
    pub fn of(text: &'a str) -> Self {
        let (mut actions, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            let (action, after) = TemplateAction::read(before, after);
            actions.push(action);
            let Some(after) = after else { return Self { text, actions, tail: None } };
            rest = after;
        }
        Self { text, actions, tail: Some(rest) }
    }

    /// The names of functions, and the keywords.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        self.tokens().filter(|text| text.starts_with(char::is_alphabetic))
    }

    /// Whether the code defines or calls a named template.
    pub fn has_named_templates(&self) -> bool {
        self.actions.iter().any(|action| matches!(action.word(0), "define" | "template" | "block"))
    }

    /// Whether the code defines a named template that it does not call. Rendering would drop the definition.
    pub fn has_unused_definition(&self) -> bool {
        let names = |keyword| {
            self.actions.iter().filter(move |act| act.word(0) == keyword).map(|act| act.word(1))
        };
        let called: BTreeSet<&str> = names("template").collect();
        names("define").any(|name| !called.contains(name))
    }

    /// The contents of the template's string literals.
    pub fn literals(&self) -> impl Iterator<Item = &'a str> {
        self.tokens()
            .filter(|text| text.starts_with(['"', '`']))
            .map(|text| text.trim_matches(['"', '`']))
    }

    pub(super) fn check_nesting(&self) -> Result<(), TemplateError> {
        let mut depth = 0_usize;
        let too_deep = self.tokens().any(|text| {
            depth = (depth + usize::from(text == "(")).saturating_sub((text == ")").into());
            depth > MAX_PARENTHESES
        });
        let branches =
            self.actions.iter().filter(|act| act.word(0) == "else" && act.tokens.len() > 1);
        if too_deep || branches.count() > MAX_BRANCHES {
            return Err(TemplateError::PastLimit("nesting"));
        }
        Ok(())
    }

    /// Bounds the values in memory at once: one action's operands, the variables, and enclosing blocks' dots.
    pub(super) fn values_at_once(&self) -> usize {
        let count = |desired: &[&str]| self.tokens().filter(|text| desired.contains(text)).count();
        let operands = self.actions.iter().map(|act| act.tokens.len()).max().unwrap_or_default();
        let per_call = 1 + operands + count(&[":="]) + count(&["with", "range"]).min(64);
        per_call * if count(&["template", "block"]) > 0 { MAX_CALL_DEPTH } else { 1 }
    }

    fn tokens(&self) -> impl Iterator<Item = &'a str> {
        self.actions.iter().flat_map(|action| &action.tokens).map(|token| token.text)
    }
}

impl<'a> TemplateAction<'a> {
    /// Reads the action that `text` begins with. Also returns the text after a closed action.
    fn read(before: &'a str, text: &'a str) -> (Self, Option<&'a str>) {
        let trimmed = text.strip_prefix('-').filter(|rest| rest.starts_with(char::is_whitespace));
        let mut action = Self { before, trims_left: trimmed.is_some(), ..Self::default() };
        let (start, mut rest) = (trimmed.unwrap_or(text), trimmed.unwrap_or(text));
        loop {
            let (gap, next) = rest.split_at(rest.len() - rest.trim_start().len());
            action.trims_right = !gap.is_empty() && next.starts_with("-}}");
            let after = next[usize::from(action.trims_right)..].strip_prefix("}}");
            if after.is_some() || next.is_empty() {
                action.inside = &start[..start.len() - next.len()];
                return (action, after);
            }
            if let Some(comment) = next.strip_prefix("/*") {
                rest = comment.split_once("*/").map_or("", |(_, after)| after);
                continue;
            }
            let text;
            (text, rest) = next.split_at(token_length(next));
            action.tokens.push(Lexeme { gap, text });
        }
    }

    /// The token at `index`, or an empty string.
    pub fn word(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    /// The index of the token with which the action's pipeline begins, after keywords and declarations.
    pub fn pipeline_start(&self) -> usize {
        let after_keywords = match self.word(0) {
            "if" | "with" | "range" => 1,
            "else" | "template" | "block" | "define" => 2,
            "end" | "break" | "continue" => self.tokens.len(),
            _ => 0,
        };
        let assignment = self.tokens.iter().position(|token| matches!(token.text, ":=" | "="));
        assignment.map_or(after_keywords, |index| index + 1).min(self.tokens.len())
    }

    /// Whether the token at `index` reads the dot, a field or a variable. A field that follows
    /// parentheses reads their result instead.
    pub fn reads_at(&self, index: usize) -> bool {
        let Lexeme { gap, text } = self.tokens[index];
        let is_field = text
            .strip_prefix('.')
            .is_some_and(|key| !key.starts_with(|c: char| c.is_ascii_digit()));
        let is_chained = gap.is_empty() && index > 0 && self.word(index - 1) == ")";
        text.starts_with('$') || (is_field && !is_chained)
    }
}

fn token_length(text: &str) -> usize {
    let is_in_a_word = |c: char| c.is_alphanumeric() || "_.$+-".contains(c);
    let mut chars = text.chars();
    match chars.next() {
        Some(quote @ ('"' | '\'' | '`')) => {
            while let Some(c) = chars.next().filter(|c| *c != quote) {
                if c == '\\' && quote != '`' {
                    chars.next();
                }
            }
            text.len() - chars.as_str().len()
        }
        Some(':') if text.starts_with(":=") => 2,
        Some(c) if is_in_a_word(c) => text.find(|c| !is_in_a_word(c)).unwrap_or(text.len()),
        other => other.map_or(0, char::len_utf8),
    }
}
