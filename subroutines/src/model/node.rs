//! Typed reading of the merged profile.
//!
//! Serde stops at the first error and quotes the value in it. A [`Node`] reports each wrong key
//! by its path, and goes on with a default, so that one reading finds them all.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::Value;

use super::keys::{PROFILE, Shape};
use crate::base::{METADATA_KEY, Path, Rule, Step, is_on, yaml};

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub value: &'a Value,
    pub shape: &'static Shape,
    findings: &'a Findings,
    parent: Option<(&'a Node<'a>, Branch<'a>)>,
}

/// A [`Step`] that borrows its key.
#[derive(Clone, Copy)]
pub(crate) enum Branch<'a> {
    Key(&'a str),
    Index(usize),
}

impl Branch<'_> {
    pub fn step(&self) -> Step {
        match *self {
            Self::Key(key) => Step::Key(key.to_owned()),
            Self::Index(index) => Step::Index(index),
        }
    }
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value, findings: &'a Findings) -> Self {
        Self { value, shape: &PROFILE, findings, parent: None }
    }

    pub fn path(&self) -> Path {
        let Some((parent, branch)) = self.parent else { return Path::default() };
        let mut path = parent.path();
        path.0.push(branch.step());
        path
    }

    pub fn error(&self, message: impl Display) {
        self.findings.error(self.path(), message);
    }

    pub fn warn(&self, message: impl Display) {
        self.findings.warning(self.path(), message);
    }

    /// Warns about another key of the merged profile.
    pub fn warn_at(&self, path: Path, message: impl Display) {
        self.findings.warning(path, message);
    }

    /// A warning that also keeps the component from being delivered.
    pub fn slip(&self, message: impl Display) {
        self.findings.slip(self.path(), message);
    }

    /// Like [`slip`](Self::slip), but blocks the component `name`, wherever the key stands.
    pub fn slip_about(&self, name: &str, message: impl Display) {
        self.findings.slip_about(self.path(), name, message);
    }

    fn expected<T: Default>(&self, what: &str) -> T {
        let found = match self.value {
            // An empty value of any type counts as absent, as it does in a Go template.
            Value::Null => return T::default(),
            value if !is_on(value) => return T::default(),
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        self.error(format!("must be {what}, not {found}"));
        T::default()
    }

    fn child<'b>(&'b self, value: &'b Value, branch: Branch<'b>) -> Node<'b> {
        let shape = match branch {
            Branch::Key(key) => self.shape.at(key).unwrap_or(&Shape::Unused),
            Branch::Index(_) => self.shape.of_items(),
        };
        Node { value, shape, findings: self.findings, parent: Some((self, branch)) }
    }

    /// An absent key reads as null.
    pub fn get<'b>(&'b self, key: &'b str) -> Node<'b> {
        debug_assert!(self.shape.at(key).is_some(), "keys.rs lacks {}.{key}", self.path());
        if !self.value.is_object() {
            self.expected::<()>("a map");
        }
        self.child(&self.value[key], Branch::Key(key))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, Node<'_>)> {
        let entries = self.value.as_object().or_else(|| self.expected("a map"));
        entries.into_iter().flatten().map(|(k, v)| (k.as_str(), self.child(v, Branch::Key(k))))
    }

    pub fn items(&self) -> impl Iterator<Item = Node<'_>> {
        let items = self.value.as_array().or_else(|| self.expected("a list"));
        items.into_iter().flatten().enumerate().map(|(i, item)| self.child(item, Branch::Index(i)))
    }

    pub fn is_on(&self) -> bool {
        if let Some(text) = self.value.as_str().filter(|text| yaml::means_off(text)) {
            let text = text.trim();
            self.slip(format!(
                "the text {text:?} would switch this on; remove the quotes to switch it off"
            ));
        }
        is_on(self.value)
    }

    /// A scalar as text; `None` if it is absent or empty.
    pub fn text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            Value::Bool(_) | Value::Number(_) => Some(self.value.to_string()),
            _ => self.expected("text"),
        }
    }

    pub fn checked(&self, rule: Rule) -> Option<String> {
        let text = self.text()?;
        self.check(&text, rule);
        (rule.allows)(&text).then_some(text)
    }

    /// Reports `text`, which was made from this node, if it breaks the rule.
    pub fn check(&self, text: &str, rule: Rule) {
        if !(rule.allows)(text) {
            self.error(format!("must be {}", rule.expected));
        }
    }

    pub fn required(&self, rule: Option<Rule>) -> String {
        let text = rule.map_or_else(|| self.text(), |rule| self.checked(rule));
        text.unwrap_or_else(|| {
            self.error("is required");
            String::new()
        })
    }

    /// Digits in quotes count too, since a template's result is always text.
    pub fn integer(&self) -> Option<i64> {
        let from_text = || self.value.as_str()?.trim().parse().ok();
        self.value.as_i64().or_else(from_text).or_else(|| self.expected("a whole number"))
    }

    /// A map, copied; `None` if it is absent or empty.
    pub fn map(&self) -> Option<Value> {
        let map = self.value.as_object().or_else(|| self.expected("a map"));
        map.filter(|map| !map.is_empty()).cloned().map(Value::Object)
    }

    /// A list of maps, copied; `None` if it is absent or empty.
    pub fn maps(&self) -> Option<Value> {
        Some(self.items().filter_map(|item| item.map()).collect::<Value>()).filter(is_on)
    }

    /// A list of texts; `None` if it is absent or empty.
    pub fn texts(&self) -> Option<Vec<String>> {
        let texts: Vec<String> = self.items().filter_map(|item| item.text()).collect();
        Some(texts).filter(|texts| !texts.is_empty())
    }

    /// Labels or annotations.
    pub fn metadata(&self, rule: Option<Rule>) -> BTreeMap<String, String> {
        let entry = |(key, node): (&str, Node<'_>)| {
            node.check(key, METADATA_KEY);
            let text = rule.map_or_else(|| node.text(), |rule| node.checked(rule));
            (key.to_owned(), text.unwrap_or_default())
        };
        self.entries().map(entry).collect()
    }

    /// Whether a template reads this node, or a key inside it.
    pub fn is_read_by_a_template(&self) -> bool {
        let (path, read) = (self.path(), self.findings.read_by_templates.borrow());
        let is_inside = |length| read.contains(&Path(path.0[..length].to_vec()));
        (1..path.0.len()).any(is_inside)
            || read.range(&path..).next().is_some_and(|key| key.0.starts_with(&path.0))
    }
}

/// A slip is input that is valid, and surely not what its author meant.
pub(crate) struct Slip {
    pub path: Path,
    pub message: String,
    /// The component that the slip is about, if the path does not tell.
    pub component: Option<String>,
}

/// Collects findings, so that one reading reports them all. Paths are those of the merged profile.
#[derive(Default)]
pub(crate) struct Findings {
    pub errors: RefCell<Vec<(Path, String)>>,
    pub warnings: RefCell<Vec<(Path, String)>>,
    /// `LIMIT` does not apply to slips, since each slip blocks a component.
    pub slips: RefCell<Vec<Slip>>,

    read_by_templates: RefCell<BTreeSet<Path>>,
}

impl Findings {
    /// More findings would repeat the same mistake for every service.
    pub const LIMIT: usize = 20;

    pub fn error(&self, path: Path, message: impl Display) {
        Self::add(&self.errors, path, message);
    }

    pub fn warning(&self, path: Path, message: impl Display) {
        Self::add(&self.warnings, path, message);
    }

    pub fn slip(&self, path: Path, message: impl Display) {
        self.warning(path.clone(), &message);
        self.slips.borrow_mut().push(Slip { path, message: message.to_string(), component: None });
    }

    pub fn slip_about(&self, path: Path, component: &str, message: impl Display) {
        self.warning(path.clone(), &message);
        let (message, component) = (message.to_string(), Some(component.to_owned()));
        self.slips.borrow_mut().push(Slip { path, message, component });
    }

    pub fn has_enough_warnings(&self) -> bool {
        self.warnings.borrow().len() >= Self::LIMIT
    }

    pub fn note_read_by_a_template(&self, path: Path) {
        self.read_by_templates.borrow_mut().insert(path);
    }

    fn add(list: &RefCell<Vec<(Path, String)>>, path: Path, message: impl Display) {
        let mut list = list.borrow_mut();
        // A second finding at one key, or inside it, follows from the first.
        if list.len() < Self::LIMIT
            && !list.iter().any(|(known, _)| !known.0.is_empty() && path.0.starts_with(&known.0))
        {
            list.push((path, message.to_string()));
        }
    }
}
