//! Rendering the templates in one layer of the input, and leaving other programs' templates alone.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::base::template::{Code, Reads, TemplateError, Templates};
use crate::base::yaml::MAX_DEPTH;
use crate::base::{Path, Step, nearest};
use crate::model::node::{Branch, Findings};

/// In `spec.values`, `.Values` holds the variables once more. In any other template `.Values` is Helm's.
pub(super) const VALUES: &str = "Values";

const REMEDY: &str = "write another program's part as {{ `{{ ... }}` }}; if all of a component's \
    `values` are another program's, set `templates: false` on the component";

/// A shorter name is too likely to be another program's own.
const DISTINCTIVE_LENGTH: usize = 9;

/// The templates of each layer are treated in their own way, and profiles rely on the differences.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// Keys are templates too, and a broken template is an error.
    Components,
    /// A broken template stays as written.
    Infra,
    /// Like `Infra`, and templates cannot read the layer itself.
    SpecValues,
}

/// One layer, and how its templates are rendered.
pub(super) struct TemplateLayer<'a> {
    /// Where the layer stands.
    pub root: Path,
    pub style: Style,
    /// A tree of maps like the layer's, with `true` where the layer is taken literally.
    pub literal: &'a Value,
}

/// What becomes of a string.
enum Treatment {
    Rendered(String),
    AsWritten { warning: Option<String> },
    Refused(String),
}

/// What became of each string of a layer that has `{{` in it.
pub(super) struct Treatments(HashMap<String, Treatment>);

/// Of two `scopes` that have a variable, the later one wins.
pub(super) fn render_all<'a>(
    content: &'a Value,
    layer: &'a TemplateLayer<'a>,
    scopes: Vec<&'a Map<String, Value>>,
    templates: &'a mut Templates,
    findings: &'a Findings,
) -> Treatments {
    let (place, treatments) = Default::default();
    let mut walk = Walk { templates, findings, scopes, layer, place, treatments };
    walk.visit(content, layer.literal);
    Treatments(walk.treatments)
}

struct Walk<'a> {
    templates: &'a mut Templates,
    findings: &'a Findings,
    scopes: Vec<&'a Map<String, Value>>,
    layer: &'a TemplateLayer<'a>,
    place: Vec<Branch<'a>>,
    treatments: HashMap<String, Treatment>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, value: &'a Value, literal: &Value) {
        if self.place.len() > MAX_DEPTH {
            return self
                .findings
                .error(self.path(), format!("is nested more than {MAX_DEPTH} deep"));
        }
        let is_literal = literal == true;
        match value {
            Value::String(text) if !is_literal => self.visit_text(text),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.place.push(Branch::Index(index));
                    self.visit(item, literal);
                    self.place.pop();
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    self.place.push(Branch::Key(key));
                    if self.layer.style == Style::Components && !is_literal {
                        self.visit_text(key);
                    }
                    self.visit(entry, if is_literal { literal } else { &literal[key] });
                    self.place.pop();
                }
            }
            _ => {}
        }
    }

    fn visit_text(&mut self, text: &str) {
        if !text.contains("{{") {
            return;
        }
        match self.treatments.get(text) {
            Some(Treatment::Rendered(output)) => {
                if let Err(error) = self.templates.charge(output.len()) {
                    self.treatments.insert(text.to_owned(), Treatment::Refused(error.to_string()));
                }
            }
            Some(_) => {}
            None => {
                let treatment = self.render(&Code::of(text));
                self.treatments.insert(text.to_owned(), treatment);
            }
        }
        match self.treatments.get(text) {
            Some(Treatment::Refused(why)) => self.findings.error(self.path(), why),
            Some(Treatment::AsWritten { warning: Some(why) }) => {
                self.findings.warning(self.path(), why);
            }
            _ => {}
        }
    }

    fn render(&mut self, code: &Code<'_>) -> Treatment {
        let reads = code.reads();
        let (ours, others): (Vec<_>, Vec<_>) = reads.fields.iter().partition(|f| self.is_ours(f));
        let is_only_inside =
            ours.is_empty() && reads.inner_names.iter().any(|name| self.is_distinctive(name));
        if ours.is_empty() && !is_only_inside {
            return self.render_without_variables(code, &reads);
        }
        // An undefined variable of ours is tested with `if` or given a `default`, and begins in lower case.
        // The variables of Helm and Alertmanager begin in upper case.
        let reads_others = others.iter().any(|keys| keys[0].starts_with(char::is_uppercase));
        if is_only_inside || reads_others || reads.as_a_whole || code.has_unused_definition() {
            let mixes = "the template mixes the operator's variables with another program's";
            return Treatment::Refused(format!("{mixes}; {REMEDY}"));
        }
        for keys in ours {
            let inside = Vec::from_iter(keys.iter().map(|key| Step::Key((*key).into())));
            self.findings.note_read_by_a_template(self.layer.root.join(&inside));
        }
        match self.templates.render(code, &self.scopes) {
            Ok(output) => Treatment::Rendered(output),
            Err(error @ (TemplateError::Undefined | TemplateError::UnknownName { .. })) => {
                Treatment::Refused(format!("{error}; {REMEDY}"))
            }
            Err(error @ TemplateError::Broken { .. }) if self.layer.style != Style::Components => {
                Treatment::AsWritten {
                    warning: Some(format!("{error}, so the text stays as written")),
                }
            }
            Err(error) => Treatment::Refused(error.to_string()),
        }
    }

    /// Such a template belongs to another program, unless it is only an escape or a constant.
    fn render_without_variables(&mut self, code: &Code<'_>, reads: &Reads<'_>) -> Treatment {
        let reads_nothing = reads.fields.is_empty() && !reads.as_a_whole && !reads.by_computed_name;
        if reads_nothing && !code.has_named_templates() {
            match self.templates.render(code, &self.scopes) {
                Ok(output) => return Treatment::Rendered(output),
                Err(error @ TemplateError::PastLimit(_)) => {
                    return Treatment::Refused(error.to_string());
                }
                Err(_) => {}
            }
        }
        let warning = match self.meant_variable(code, reads) {
            Some(meant) => Some(format!("the template stays as written; did you mean `.{meant}`?")),
            None => self.may_be_for_an_absent_key(code, reads).then(|| {
                "the template reads only keys that are not defined, so it stays as written; \
                define them in the profile's section, or set `templates: false` on the component"
                    .to_owned()
            }),
        };
        Treatment::AsWritten { warning }
    }

    /// The variable that the template misspells, or reads in a way that does not give it.
    fn meant_variable(&self, code: &Code<'_>, reads: &Reads<'_>) -> Option<&'a str> {
        let variables = || self.scopes.iter().flat_map(|scope| scope.keys().map(String::as_str));
        let distinctive = || variables().filter(|name| name.len() >= DISTINCTIVE_LENGTH);
        let by_field = reads.fields.iter().find_map(|keys| match keys[..] {
            [VALUES, name] => distinctive().find(|known| *known == name),
            [name, ..] if name.starts_with(char::is_lowercase) => nearest(name, variables())
                .or_else(|| {
                    let ends_with_name =
                        |known: &&str| known.to_lowercase().ends_with(&name.to_lowercase());
                    distinctive().find(ends_with_name).filter(|_| name.len() > DISTINCTIVE_LENGTH)
                }),
            _ => nearest(keys[0], distinctive()),
        });
        let computed = code.literals().filter(|_| reads.by_computed_name);
        by_field.or_else(|| code.words().chain(computed).find_map(|w| nearest(w, distinctive())))
    }

    /// Whether `name` is one of the operator's own variables, and unlikely to be another program's too.
    fn is_distinctive(&self, name: &str) -> bool {
        name.len() >= DISTINCTIVE_LENGTH
            && self.scopes.last().is_some_and(|scope| scope.contains_key(name))
    }

    /// Whether the template is like `{{ .tier | default "free" }}`, which is ours once `tier` is defined.
    fn may_be_for_an_absent_key(&mut self, code: &Code<'_>, reads: &Reads<'_>) -> bool {
        !reads.fields.is_empty()
            && !reads.as_a_whole
            && reads.fields.iter().all(|keys| keys[0].starts_with(char::is_lowercase))
            && self.templates.render(code, &self.scopes).is_ok()
    }

    fn is_ours(&self, keys: &[&str]) -> bool {
        let variable = self.scopes.iter().find_map(|scope| scope.get(keys[0]));
        match (keys, variable) {
            ([VALUES, rest @ ..], Some(values)) => {
                rest.first().is_some_and(|name| values.get(name).is_some())
            }
            _ => variable.is_some(),
        }
    }

    fn path(&self) -> Path {
        self.layer.root.join(&self.place.iter().map(Branch::step).collect::<Vec<_>>())
    }
}

impl Treatments {
    /// Replaces each template that gave a text by that text.
    pub fn substitute_in(&self, value: &mut Value, style: Style, literal: &Value) {
        match value {
            _ if self.0.is_empty() || literal == true => {}
            Value::String(text) => {
                if let Some(output) = self.of(text) {
                    *text = output;
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.substitute_in(item, style, literal);
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries.iter_mut() {
                    self.substitute_in(entry, style, &literal[key]);
                }
                if style == Style::Components && entries.keys().any(|key| key.contains("{{")) {
                    let rename = |(key, entry): (String, _)| (self.of(&key).unwrap_or(key), entry);
                    *entries = std::mem::take(entries).into_iter().map(rename).collect();
                }
            }
            _ => {}
        }
    }

    fn of(&self, text: &str) -> Option<String> {
        match text.contains("{{").then(|| self.0.get(text))?? {
            Treatment::Rendered(output) => Some(output.clone()),
            _ => None,
        }
    }
}
