//! From files to objects, in the order in which kcp can take them.

use std::collections::BTreeSet;

use platform_mesh_api::{DefaultApiBinding, ExtraWorkspace, FeatureToggle};
use serde_json::{Value, json};

use super::variables::{IDP_WEBHOOK_CAS, Variables, toggles_for};
use super::{Address, WorkspacePath, toggles};
use crate::base::template::{Code, Templates};
use crate::base::yaml;
use crate::object::Kind;

/// Within a folder these kinds go first, in this order, since each needs those before it. All
/// others follow in the order of their files, and the webhooks, which could refuse them, go last.
const FIRST: [&str; 9] = [
    "Namespace",
    "CustomResourceDefinition",
    "APIResourceSchema",
    "APIExport",
    "APIExportEndpointSlice",
    "APIBinding",
    "WorkspaceAuthenticationConfiguration",
    "WorkspaceType",
    "Workspace",
];

/// The files of one folder.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Folder {
    pub workspace: WorkspacePath,
    pub files: Vec<ManifestFile>,
    /// The names of the files that are not read.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ManifestFile {
    /// The file's path, relative to `--workspace-dir`.
    pub name: String,
    pub text: String,
}

/// One object that is desired in kcp.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest {
    pub address: Address,
    /// The file or the key of the spec that asks for the object.
    pub source: String,
    pub body: Value,
}

/// What the files are rendered with.
#[derive(Clone, PartialEq)]
pub(crate) struct Renderer {
    pub variables: Variables,
    /// The variables whose source is not there yet.
    pub unknown: Vec<&'static str>,
    pub features: Vec<FeatureToggle>,
    pub extra_bindings: Vec<DefaultApiBinding>,
}

/// A rendered tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct Manifests {
    /// One stage for each folder. Nothing of a stage is created before the earlier stages are in place.
    pub stages: Vec<Vec<Manifest>>,
    /// The files that use an unknown variable, each with that variable.
    pub waiting: Vec<(String, &'static str)>,
    /// The files that are not read.
    pub ignored: Vec<String>,
    /// The folders that cannot be read.
    pub unreadable: Vec<String>,
}

impl Renderer {
    /// One broken file fails the whole tree, so that a mistake changes nothing.
    pub fn render(&self, folders: &[Folder]) -> Result<Manifests, String> {
        let (mut content, mut templates) = (Manifests::default(), Templates::default());
        for Folder { workspace, files, ignored } in folders {
            content.ignored.extend_from_slice(ignored);
            let mut stage = Vec::new();
            for file in files {
                match self.unknown.iter().find(|variable| file.text.contains(**variable)) {
                    Some(variable) => content.waiting.push((file.name.clone(), variable)),
                    None => stage.extend(
                        self.render_file(&mut templates, workspace, file)
                            .map_err(|why| format!("{}: {why}", file.name))?,
                    ),
                }
            }
            stage.sort_by_key(|Manifest { address, .. }| {
                let rank = FIRST.iter().position(|kind| *kind == address.kind);
                rank.unwrap_or(FIRST.len() + usize::from(address.is_webhook()))
            });
            content.stages.push(stage);
        }
        content.drop_overridden();
        Ok(content)
    }

    fn render_file(
        &self,
        templates: &mut Templates,
        workspace: &WorkspacePath,
        file: &ManifestFile,
    ) -> Result<Vec<Manifest>, String> {
        let toggles = toggles_for(&file.text, &self.features);
        let text = templates
            .render(&Code::of(&file.text), &[&self.variables.0, &toggles])
            .map_err(|error| error.to_string())?;
        let documents =
            yaml::documents(&text).map_err(|error| format!("once rendered, {error}"))?;
        let mut manifests = Vec::new();
        for document in documents.into_iter().filter(|document| !document.is_null()) {
            let mut manifest = Manifest::new(workspace, &file.name, document)?;
            if !self.is_switched_off(&manifest.address, file) {
                self.add_default_bindings(&mut manifest);
                manifests.push(manifest);
            }
        }
        Ok(manifests)
    }

    fn is_switched_off(&self, address: &Address, file: &ManifestFile) -> bool {
        let is_on = |toggle| toggles::is_on(&self.features, toggle);
        let is_page = address.kind == "ContentConfiguration"
            && address.api_version.starts_with("ui.platform-mesh.io/");
        let is_idp_webhook =
            address.is_webhook() && IDP_WEBHOOK_CAS.iter().any(|ca| file.text.contains(ca));
        (is_page && is_on(toggles::NO_CONTENT_CONFIGURATIONS))
            || (is_idp_webhook && is_on(toggles::NO_IDP_WEBHOOK))
    }

    fn add_default_bindings(&self, Manifest { address, body, .. }: &mut Manifest) {
        let own_path = format!("{}:{}", address.workspace, address.name);
        let extras = self.extra_bindings.iter().filter(|b| b.workspace_type_path == own_path);
        for extra in extras.filter(|_| address.kind == "WorkspaceType") {
            let mut spec = body["spec"].as_object().cloned().unwrap_or_default();
            let bindings = spec.get("defaultAPIBindings").and_then(Value::as_array);
            let mut bindings = bindings.cloned().unwrap_or_default();
            bindings.push(json!({"export": extra.export, "path": extra.path}));
            spec.insert("defaultAPIBindings".into(), bindings.into());
            body["spec"] = spec.into();
        }
    }
}

impl Manifests {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.stages.iter().flatten()
    }

    pub fn has(&self, address: &Address) -> bool {
        self.manifests().any(|manifest| manifest.address.identity() == address.identity())
    }

    /// Whether nothing is known about what this file asks for now.
    pub fn is_undecided(&self, source: &str) -> bool {
        let is_in =
            |folder: &String| source.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
        self.waiting.iter().any(|(file, _)| file == source)
            || self.ignored.iter().any(|file| file == source)
            || self.unreadable.iter().any(is_in)
    }

    /// Of two manifests for one object the later wins, as it would if both were applied.
    fn drop_overridden(&mut self) {
        let mut seen = BTreeSet::new();
        for stage in self.stages.iter_mut().rev() {
            stage.reverse();
            stage.retain(|manifest| {
                let (workspace, parts) = manifest.address.identity();
                seen.insert((workspace.clone(), parts.map(String::from)))
            });
            stage.reverse();
        }
    }
}

impl Manifest {
    fn new(workspace: &WorkspacePath, source: &str, mut body: Value) -> Result<Self, String> {
        let field =
            |pointer| body.pointer(pointer).and_then(Value::as_str).unwrap_or("").to_owned();
        let address = Address {
            workspace: workspace.clone(),
            api_version: field("/apiVersion"),
            kind: field("/kind"),
            namespace: field("/metadata/namespace"),
            name: field("/metadata/name"),
        };
        if address.api_version.is_empty() || address.kind.is_empty() || address.name.is_empty() {
            return Err("an object needs apiVersion, kind and metadata.name".into());
        }
        // These fields become parts of a URL. RBAC's names may have colons and capitals.
        let parts = address.api_version.splitn(2, '/').chain([&*address.namespace, &address.name]);
        let is_odd = |c: char| !c.is_ascii_alphanumeric() && !"-._:".contains(c);
        if let Some(part) =
            parts.into_iter().find(|part| part.contains(is_odd) || part.starts_with('.'))
        {
            return Err(format!("{part:?} cannot be part of an object's name or apiVersion"));
        }
        let annotations = &body["metadata"]["annotations"];
        if !annotations.is_object() && !annotations.is_null() {
            return Err("metadata.annotations must be a map".into());
        }
        // Generators leave these fields in their output, but only the server sets them.
        for (parent, key) in [("", "status"), ("/metadata", "creationTimestamp")] {
            if let Some(Value::Object(map)) = body.pointer_mut(parent) {
                map.remove(key);
            }
        }
        // kcp fills in an empty path, and then refuses to change it.
        if let Some(Value::Object(type_)) = body.pointer_mut("/spec/type")
            && address.kind == Kind::WORKSPACE.name()
        {
            type_.retain(|_, value| *value != "");
        }
        Ok(Self { address, source: source.into(), body })
    }

    /// The Workspace for an entry of `spec.kcp.extraWorkspaces`.
    pub fn extra_workspace(index: usize, extra: &ExtraWorkspace) -> Result<Self, String> {
        let source = format!("spec.kcp.extraWorkspaces[{index}]");
        WorkspacePath::parse(&extra.path).and_then(|path| {
            let (parent, name) = path.split().ok_or("the path needs a parent, as in root:team")?;
            let body = json!({
                "apiVersion": Kind::WORKSPACE.api_version(),
                "kind": Kind::WORKSPACE.name(),
                "metadata": {"name": name},
                "spec": {"type": extra.type_},
            });
            Self::new(&parent, &source, body)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(unknown: &[&'static str], files: &[&str]) -> Result<Manifests, String> {
        let file = |(index, text): (usize, &&str)| ManifestFile {
            name: format!("f{index}"),
            text: (*text).into(),
        };
        let files = files.iter().enumerate().map(file).collect();
        let (variables, features, extra_bindings) = Default::default();
        let renderer = Renderer { variables, unknown: unknown.into(), features, extra_bindings };
        renderer.render(&[Folder { workspace: WorkspacePath::root(), files, ignored: Vec::new() }])
    }

    fn object(kind: &str, name: &str) -> String {
        format!("{{apiVersion: g/v1, kind: {kind}, metadata: {{name: '{name}'}}, status: {{}}}}")
    }

    #[test]
    fn a_folder_is_sorted_by_what_needs_what() {
        let kinds = [
            "MutatingWebhookConfiguration",
            "Store",
            "Workspace",
            "APIBinding",
            "WorkspaceType",
            "APIExport",
        ];
        let files = kinds.map(|kind| object(kind, "a"));
        let content = render(&[], &files.each_ref().map(String::as_str)).unwrap();
        let order: Vec<_> = content.manifests().map(|m| &*m.address.kind).collect();
        assert_eq!(order, [5, 3, 4, 2, 1, 0].map(|index| kinds[index]));
        assert!(content.manifests().all(|m| m.body.get("status").is_none()));
    }

    #[test]
    fn a_file_waits_for_its_variable_and_is_never_rendered_without_it() {
        let store = object("Store", "a");
        let content =
            render(&["domainCA"], &["{{ with .domainCA }}{{ end }}", "# empty", &store, &store])
                .unwrap();
        assert_eq!(content.waiting, [("f0".into(), "domainCA")]);
        assert_eq!(Vec::from_iter(content.manifests().map(|m| &*m.source)), ["f3"]);
    }

    #[test]
    fn a_broken_file_is_named() {
        let annotated = "{apiVersion: v1, kind: K, metadata: {name: a, annotations: [x]}}";
        for text in [
            "{{ end }}",
            "{{ .typo }}",
            "a: [",
            "words",
            &object("K", "../a"),
            &object("K", "a?b"),
            annotated,
        ] {
            let error = render(&[], &["", text]).unwrap_err();
            assert!(error.starts_with("f1: "), "{text}: {error}");
        }
    }
}
