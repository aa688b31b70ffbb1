//! An object that knows where it was read, so that a message can give the file and line.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};
use platform_mesh_api::PlatformMesh;
use platform_mesh_subroutines::base::Path;
use platform_mesh_subroutines::base::yaml::Lines;
use platform_mesh_subroutines::object::{Key, Kind};
use serde_json::{Value, json};

use super::findings::report;
use super::schema;
use platform_mesh_subroutines::base::is_object_name;

pub(super) struct SourceFile {
    pub name: String,
    pub text: String,
    pub lines: OnceCell<Lines>,
}

#[derive(Clone)]
pub(super) struct Position {
    pub file: Rc<SourceFile>,
    /// The document's index in the file, and the object's path in the document if it is an item of a List.
    pub index: usize,
    pub root: Path,
}

impl Position {
    fn line_of(&self, path: &Path) -> Option<usize> {
        let lines = self.file.lines.get_or_init(|| Lines::of(&self.file.text));
        lines.line_of(self.index, &self.root.join(&path.0))
    }
}

#[derive(Clone)]
pub(crate) struct Document {
    pub value: Value,
    /// `None` for an object on the cluster.
    pub(super) position: Option<Position>,
}

impl Document {
    pub fn from_cluster(value: Value) -> Self {
        Self { value, position: None }
    }

    pub fn key(&self) -> Key {
        let field = |name| self.value["metadata"][name].as_str().unwrap_or_default();
        Key::new(field("namespace"), field("name"))
    }

    pub(super) fn is(&self, kind: Kind) -> bool {
        let group =
            |api_version: &str| api_version.rsplit_once('/').map(|(group, _)| group.to_owned());
        self.value["kind"] == kind.name()
            && self.value["apiVersion"]
                .as_str()
                .is_none_or(|given| group(given) == group(kind.api_version()))
    }

    pub(super) fn source(&self) -> &str {
        self.position.as_ref().map_or("the cluster", |position| &position.file.name)
    }

    pub(super) fn place(&self, path: &Path) -> String {
        match &self.position {
            None => format!("{} {}", self.value["kind"].as_str().unwrap_or_default(), self.key()),
            Some(position) => at_line(&position.file.name, position.line_of(path)),
        }
    }

    /// Refuses what would otherwise be skipped as unrelated, or end in a puzzling error.
    pub(super) fn check_identity(&self) -> Result<()> {
        let written = self.value["kind"].as_str().unwrap_or_default();
        let letters: String = written.chars().filter(char::is_ascii_alphabetic).collect();
        for kind in [Kind::PLATFORM_MESH, Kind::CONFIG_MAP] {
            let is_misspelt = written != kind.name() && letters.eq_ignore_ascii_case(kind.name());
            ensure!(
                !is_misspelt,
                "{}: kind: must be spelled {kind}",
                self.place(&Path::of(["kind"]))
            );
        }
        let path = Path::of(["metadata", "name"]);
        let has_name = path.find(&self.value).and_then(Value::as_str).is_some_and(is_object_name);
        ensure!(
            has_name || !self.is(Kind::PLATFORM_MESH),
            "{}: {path}: must be a name of lower-case letters, digits, dashes and dots",
            self.place(&path)
        );
        Ok(())
    }

    /// Reads the PlatformMesh as the API server would. Findings go to standard error.
    pub fn platform_mesh(&self) -> Result<PlatformMesh> {
        let mut spec = self.value["spec"].clone();
        let findings = if self.position.is_some() { schema::check(&mut spec) } else { Vec::new() };
        for finding in &findings {
            report(&self.place(&finding.path), finding.is_error, &finding.path, &finding.message);
        }
        let is_valid = findings.iter().all(|finding| !finding.is_error);
        ensure!(is_valid, "the input of {} is invalid", self.key());
        let unreadable = |field| {
            let place = self.place(&Path::of([field]));
            move |error| anyhow!("{place}: {field}: {error}")
        };
        // The API server ignores a status in a file.
        let status = match self.position {
            Some(_) => None,
            None => serde_json::from_value(self.value["status"].clone())
                .map_err(unreadable("status"))?,
        };
        Ok(PlatformMesh {
            metadata: serde_json::from_value(self.value["metadata"].clone())
                .map_err(unreadable("metadata"))?,
            spec: serde_json::from_value(if spec.is_null() { json!({}) } else { spec })
                .map_err(unreadable("spec"))?,
            status,
        })
    }

    pub(super) fn data(&self, key: &'static str) -> Result<Option<Text>> {
        let path = Path::of(["data", key]);
        match path.find(&self.value) {
            None => Ok(None),
            Some(Value::String(content)) => Ok(Some(Text {
                content: content.clone(),
                holder: self.clone(),
                key: Some(key),
                block_start: OnceCell::new(),
            })),
            Some(_) => bail!("{}: {path}: must be text; write `{key}: |`", self.place(&path)),
        }
    }

    pub(super) fn whole_text(&self) -> Text {
        let content = self.position.as_ref().map(|position| position.file.text.clone());
        Text {
            content: content.unwrap_or_default(),
            holder: self.clone(),
            key: None,
            block_start: OnceCell::new(),
        }
    }
}

/// YAML inside a ConfigMap, or a file of its own.
pub(super) struct Text {
    pub content: String,
    holder: Document,
    key: Option<&'static str>,
    /// The file's line with the key.
    block_start: OnceCell<Option<usize>>,
}

impl Text {
    pub fn source(&self) -> &str {
        self.holder.source()
    }

    /// Where a line of the content stands.
    pub fn place(&self, line: Option<usize>) -> String {
        let Some(key) = self.key else { return at_line(self.source(), line) };
        let path = Path::of(["data", key]);
        // Only a literal block has one line in the file for each line of its content.
        let block_start = *self.block_start.get_or_init(|| {
            let position = self.holder.position.as_ref()?;
            let start = position.line_of(&path)?;
            let written = position.file.text.lines().nth(start.checked_sub(1)?)?;
            written.split_once(':')?.1.trim_start().starts_with('|').then_some(start)
        });
        match (block_start, line) {
            (Some(start), line) => at_line(self.source(), Some(start + line.unwrap_or(0))),
            (None, Some(line)) => format!("{} ({key} line {line})", self.holder.place(&path)),
            (None, None) => self.holder.place(&path),
        }
    }
}

fn at_line(file: &str, line: Option<usize>) -> String {
    line.map_or_else(|| file.to_owned(), |line| format!("{file}:{line}"))
}
