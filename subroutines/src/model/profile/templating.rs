//! Rendering every template in one layer of the input.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::base::path::Path;
use crate::base::template::{TemplateError, Templates};
use crate::base::yaml::MAX_DEPTH;
use crate::model::node::{Branch, Findings};

/// The templates of each layer are treated in their own way, and profiles rely on it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Keys are templates too, and a broken template is an error.
    Components,
    /// A broken template stays as written.
    Infra,
    /// Like `Infra`, and templates cannot read the layer itself.
    SpecValues,
}

/// What each template of a layer gave, by its text.
pub(super) struct Outputs {
    results: HashMap<String, Result<String, TemplateError>>,
    style: Style,
}

/// Renders the templates of `layer`, which stands at `root`. Of two `scopes` that have a variable,
/// the later one wins.
pub(super) fn render_all<'a>(
    layer: &'a Value,
    scopes: Vec<&'a Map<String, Value>>,
    root: Path,
    style: Style,
    templates: &'a mut Templates,
    findings: &'a Findings,
) -> Outputs {
    let (place, results) = Default::default();
    let mut walk = Walk { templates, findings, scopes, style, root, place, results };
    walk.visit(layer);
    Outputs { results: walk.results, style }
}

struct Walk<'a> {
    templates: &'a mut Templates,
    findings: &'a Findings,
    scopes: Vec<&'a Map<String, Value>>,
    style: Style,
    root: Path,
    place: Vec<Branch<'a>>,
    results: HashMap<String, Result<String, TemplateError>>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &'a Value) {
        if self.place.len() > MAX_DEPTH {
            return self
                .findings
                .error(self.path(), format!("is nested more than {MAX_DEPTH} deep"));
        }
        match value {
            Value::String(text) => self.render(text),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.place.push(Branch::Index(index));
                    self.visit(item);
                    self.place.pop();
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    self.place.push(Branch::Key(key));
                    if self.style == Style::Components {
                        self.render(key);
                    }
                    self.visit(entry);
                    self.place.pop();
                }
            }
            _ => {}
        }
    }

    fn render(&mut self, text: &str) {
        if !text.contains("{{") {
            return;
        }
        match self.results.get_mut(text) {
            Some(result) => {
                *result = std::mem::replace(result, Ok(String::new()))
                    .and_then(|output| self.templates.charge(output))
            }
            None => {
                self.results.insert(text.to_owned(), self.templates.render(text, &self.scopes));
            }
        }
        match self.results.get(text) {
            Some(Err(error @ TemplateError::PastLimit(_))) => {
                self.findings.error(self.path(), error)
            }
            Some(Err(error @ TemplateError::Broken { .. })) if self.style == Style::Components => {
                self.findings.error(self.path(), error);
            }
            Some(Err(error)) => {
                self.findings.warning(self.path(), format!("{error}, so it stays as written"));
            }
            _ => {}
        }
    }

    fn path(&self) -> Path {
        self.root.join(&self.place.iter().map(Branch::step).collect::<Vec<_>>())
    }
}

impl Outputs {
    /// Replaces each template that gave a text by that text.
    pub fn substitute_in(&self, value: &mut Value) {
        match value {
            _ if self.results.is_empty() => {}
            Value::String(text) => {
                if let Some(output) = self.of(text) {
                    *text = output;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.substitute_in(item);
                }
            }
            Value::Object(entries) => {
                for entry in entries.values_mut() {
                    self.substitute_in(entry);
                }
                if self.style == Style::Components && entries.keys().any(|key| key.contains("{{")) {
                    let rename = |(key, entry): (String, _)| (self.of(&key).unwrap_or(key), entry);
                    *entries = std::mem::take(entries).into_iter().map(rename).collect();
                }
            }
            _ => {}
        }
    }

    fn of(&self, text: &str) -> Option<String> {
        if !text.contains("{{") {
            return None;
        }
        self.results.get(text)?.as_ref().ok().cloned()
    }
}
