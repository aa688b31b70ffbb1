//! The objects that the set-up applies.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use platform_mesh_e2e::{Cluster, repository};
use platform_mesh_subroutines::base::yaml;
use platform_mesh_subroutines::object::Key;
use serde_json::{Value, json};

pub struct Input {
    objects: Vec<Value>,
    /// The PlatformMesh to show.
    pub mesh: Key,
}

impl Input {
    pub fn read(files: &[PathBuf]) -> Result<Self> {
        let (example, mut objects) = ([repository().join("examples/platform.yaml")], Vec::new());
        for file in if files.is_empty() { &example } else { files } {
            let read = || anyhow::Ok(yaml::documents(&std::fs::read_to_string(file)?)?);
            objects.extend(read().with_context(|| format!("cannot read {}", file.display()))?);
        }
        objects.retain(|object| object["metadata"].is_object());
        for object in objects.iter_mut().filter(|object| object["kind"] != "Namespace") {
            if object["metadata"]["namespace"].is_null() {
                object["metadata"]["namespace"] = "default".into();
            }
        }
        let Some(mesh) = objects.iter().find(|object| object["kind"] == "PlatformMesh") else {
            bail!("the files hold no PlatformMesh");
        };
        let field = |name: &str| mesh["metadata"][name].as_str().unwrap_or_default();
        Ok(Self { mesh: Key::new(field("namespace"), field("name")), objects })
    }

    pub fn switch_on(&mut self, feature: &str) {
        for mesh in self.objects.iter_mut().filter(|object| object["kind"] == "PlatformMesh") {
            mesh["spec"]["featureToggles"] = json!([{"name": feature}]);
        }
    }

    /// Points the OCM Repositories at another registry.
    pub fn use_registry(&mut self, url: &str) {
        for repository in self.objects.iter_mut().filter(|object| object["kind"] == "Repository") {
            repository["spec"]["repositorySpec"]["baseUrl"] = url.into();
        }
    }

    /// Makes the namespaces that a real cluster would have, and applies the PlatformMesh last.
    pub async fn apply(&self, platform: &Cluster) -> Result<()> {
        let mut namespaces = BTreeSet::from(["argocd".to_owned()]);
        for object in &self.objects {
            let profile =
                object["data"]["profile.yaml"].as_str().and_then(|text| yaml::parse(text).ok());
            let profile = profile.unwrap_or_default();
            let sections =
                [&profile["infra"], &profile["components"], &object["spec"]["infraValues"]];
            let named = sections.map(|section| &section["deploymentNamespace"]);
            let named = named
                .into_iter()
                .chain([&object["metadata"]["namespace"]])
                .filter_map(Value::as_str);
            namespaces.extend(
                named.filter(|name| !name.is_empty() && !name.contains("{{")).map(str::to_owned),
            );
        }
        let namespace =
            |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let mut objects: Vec<Value> =
            namespaces.into_iter().map(namespace).chain(self.objects.clone()).collect();
        objects.sort_by_key(|object| object["kind"] == "PlatformMesh");
        for object in &objects {
            let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
            platform
                .apply_object(object)
                .await
                .with_context(|| format!("cannot apply {kind} {name}"))?;
        }
        Ok(())
    }
}
