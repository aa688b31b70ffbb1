//! Reading `-f`: files, folders and standard input, however an editor or a shell saved them.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use itertools::Itertools;
use platform_mesh_subroutines::base::{Path, Step, yaml};
use platform_mesh_subroutines::model::profile::PROFILE_KEY;
use platform_mesh_subroutines::object::{Key, Kind};
use serde_json::Value;
use serde_json::value::RawValue;

use super::document::{Document, Position, SourceFile};
use super::findings::warn;
use crate::cli::bare_name;

#[derive(Args)]
pub(crate) struct FileFlags {
    /// A YAML or JSON file, a folder of such files, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    pub paths: Vec<PathBuf>,
    /// Also read the folders inside a folder
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// The objects of all files, in order. Of two objects with one name the later counts, as with kubectl.
#[derive(Default)]
pub(crate) struct Files(Vec<Document>);

impl FileFlags {
    /// The same flags for other files.
    pub fn at(&self, paths: &[PathBuf]) -> Self {
        Self { paths: paths.to_vec(), recursive: self.recursive }
    }

    /// Beside a PlatformMesh, objects without a namespace get `chosen`, the PlatformMesh's, or `fallback`.
    pub fn read(&self, chosen: Option<&str>, fallback: &str) -> Result<Files> {
        let mut files = Files::default();
        for path in &self.paths {
            files.add_path(path, self.recursive)?;
        }
        files.0.iter().try_for_each(Document::check_identity)?;
        let stated = files
            .of_kind(Kind::PLATFORM_MESH)
            .map(Document::key)
            .find(|key| !key.namespace().is_empty());
        if files.of_kind(Kind::PLATFORM_MESH).next().is_some() {
            files.place_in(chosen.or(stated.as_ref().map(Key::namespace)).unwrap_or(fallback));
        }
        files.warn_of_second_definitions();
        Ok(files)
    }
}

impl Files {
    /// Gives this namespace to the objects that have none.
    pub fn place_in(&mut self, namespace: &str) {
        for document in &mut self.0 {
            if document.key().namespace().is_empty()
                && let Some(Value::Object(metadata)) = document.value.get_mut("metadata")
            {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of_kind(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Document> {
        self.0.iter().filter(move |document| document.is(kind))
    }

    pub fn find(&self, kind: Kind, key: &Key) -> Option<&Document> {
        self.of_kind(kind).rfind(|document| document.key() == *key)
    }

    /// A `profile.yaml` that is not wrapped in a ConfigMap.
    pub fn bare_profile(&self) -> Option<&Document> {
        self.0.iter().rfind(|Document { value, .. }| {
            value["kind"].is_null()
                && (value["infra"].is_object() || value["components"].is_object())
        })
    }

    /// The PlatformMesh of that name, or the only one. `None` if the files have none at all.
    pub fn platform_mesh(
        &self,
        name: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<Option<Document>> {
        let mut all: Vec<Key> = self.of_kind(Kind::PLATFORM_MESH).map(Document::key).collect();
        all.sort();
        all.dedup();
        let fits = |key: &&Key| {
            name.is_none_or(|name| bare_name(name) == key.name())
                && namespace.is_none_or(|wanted| wanted == key.namespace())
        };
        let listed = || all.iter().map(Key::to_string).join(", ");
        match all.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] if all.is_empty() => Ok(None),
            [] => bail!("the files have no such PlatformMesh, only {}", listed()),
            [key] => {
                Ok(self.find(Kind::PLATFORM_MESH, key).cloned().map(|mesh| self.with_locks(mesh)))
            }
            _ => bail!("the files have several PlatformMeshes; name one of {}", listed()),
        }
    }

    /// Adds the pins of the files that `pin -o yaml` has printed. Each pin replaces its namesake whole.
    pub fn with_locks(&self, mut mesh: Document) -> Document {
        for (name, pin) in
            self.locks().filter_map(|lock| lock.value["spec"]["pins"].as_object()).flatten()
        {
            // A spec or pins of another type are reported when the PlatformMesh is read.
            let can_hold = |value: &Value| value.is_object() || value.is_null();
            if can_hold(&mesh.value["spec"]) && can_hold(&mesh.value["spec"]["pins"]) {
                mesh.value["spec"]["pins"][name] = pin.clone();
            }
        }
        let version =
            self.locks().filter_map(|lock| lock.value["spec"].get("pinnedVersion")).last();
        if let Some((spec, version)) = mesh.value["spec"].as_object_mut().zip(version) {
            spec.insert("pinnedVersion".into(), version.clone());
        }
        mesh
    }

    pub fn locks(&self) -> impl Iterator<Item = &Document> {
        self.0.iter().filter(|document| is_lock(&document.value))
    }

    fn warn_of_second_definitions(&self) {
        let profiles =
            self.of_kind(Kind::CONFIG_MAP).filter(|map| map.value["data"][PROFILE_KEY].is_string());
        let mut seen = BTreeMap::new();
        for document in self.of_kind(Kind::PLATFORM_MESH).chain(profiles) {
            let (kind, key) = (document.value["kind"].as_str().unwrap_or_default(), document.key());
            let place = |object: &Document| object.place(&Path::of(["kind"]));
            if let Some(first) = seen.insert((kind, key.clone()), document) {
                let message = format!(
                    "{kind} {key} is also defined at {}, and only this one counts; remove one, or if it is a patch, pass the output of `kustomize build`",
                    place(first)
                );
                warn(&place(document), &message);
            }
        }
    }

    fn add_path(&mut self, path: &std::path::Path, recursive: bool) -> Result<()> {
        let unreadable = || format!("cannot read {}", path.display());
        if path.as_os_str() == "-" {
            let mut bytes = Vec::new();
            io::stdin().read_to_end(&mut bytes).context("cannot read standard input")?;
            return self.add_file("<stdin>".into(), &bytes);
        }
        if !path.is_dir() {
            return self
                .add_file(path.display().to_string(), &fs::read(path).with_context(unreadable)?);
        }
        let mut entries = fs::read_dir(path)
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .with_context(unreadable)?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in
            entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            let is_manifest =
                path.is_file() && ["yaml", "yml", "json"].iter().any(|known| extension == *known);
            // A link to a folder is not followed, since it may lead in a circle.
            if is_manifest || (recursive && entry.file_type().is_ok_and(|kind| kind.is_dir())) {
                self.add_path(&path, recursive)?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: String, bytes: &[u8]) -> Result<()> {
        let text = decode(bytes).map_err(|line| {
            anyhow!(
                "{name}:{line}: not UTF-8, or UTF-16 with a byte-order mark; save the file as UTF-8"
            )
        })?;
        let (documents, losses) = yaml::documents_and_losses(&text)
            .or_else(|error| Ok((json_stream(&text).ok_or(error)?, Vec::new())))
            .map_err(|error: yaml::Error| anyhow!("{name}:{}: {}", error.line, error.message))?;
        // A profile is checked with the rest of the input, and other objects are not ours.
        if documents.iter().any(|doc| doc["kind"] == Kind::PLATFORM_MESH.name() || is_lock(doc)) {
            for loss in losses {
                warn(&format!("{name}:{}", loss.line), &loss.message);
            }
        }
        let file = Rc::new(SourceFile { name, text, lines: Default::default() });
        for (index, value) in documents.into_iter().enumerate() {
            self.add_value(value, Position { file: file.clone(), index, root: Path::default() });
        }
        Ok(())
    }

    fn add_value(&mut self, mut value: Value, mut position: Position) {
        if value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
            && value["items"].is_array()
        {
            value = value["items"].take();
            position.root.0.push(Step::Key("items".into()));
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    let root = position.root.join(&[Step::Index(index)]);
                    self.add_value(item, Position { root, ..position.clone() });
                }
            }
            Value::Object(_) => self.0.push(Document { value, position: Some(position) }),
            _ => {}
        }
    }
}

fn is_lock(document: &Value) -> bool {
    document["kind"].is_null() && document["spec"]["pins"].is_object()
}

/// JSON values one after another, as jq prints them. Each value still goes through the YAML reader, which
/// spells numbers as the API server does.
fn json_stream(text: &str) -> Option<Vec<Value>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let read = |raw: &RawValue| {
        yaml::parse(&serde_json::from_str::<Value>(raw.get()).ok()?.to_string()).ok()
    };
    values.map(|raw| read(raw.ok()?)).collect()
}

/// The text, with plain line ends and no byte-order marks. The encoding is UTF-8, unless a mark says UTF-16.
/// The error is the first line that is not text.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // Files that were joined with `cat` have a mark at the start of each part.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n");
    let is_bad = |line: &str| {
        line.contains('\0') || (is_malformed && line.contains(char::REPLACEMENT_CHARACTER))
    };
    match text.lines().position(is_bad) {
        Some(index) => Err(index + 1),
        None => Ok(text),
    }
}
