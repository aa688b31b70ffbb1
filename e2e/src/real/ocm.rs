//! The OCM controller, and the component versions that it resolves.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::Registry;
use super::programs::Programs;
use crate::tools::run;
use crate::{Artifact, Content};

pub async fn start(programs: &mut Programs) -> Result<()> {
    let health = programs.address()?;
    let mut command = programs.command("ocm-controller")?;
    command.arg(format!("--health-probe-bind-address={health}")).arg("--metrics-bind-address=0");
    programs.start("ocm-controller", &mut command, Some(&format!("http://{health}/readyz"))).await
}

/// Publishes `root` and one component for each step of the artifacts' paths, all at `version`.
/// Each artifact comes with its access.
pub async fn add_version(
    programs: &Programs,
    registry: &Registry,
    root: &str,
    version: &str,
    resources: &[(&Artifact, Value)],
) -> Result<()> {
    let name_at = |path: &[String]| [&[root.to_owned()], path].concat().join("/");
    let mut components = BTreeMap::<String, Component>::new();
    for (artifact, access) in resources {
        for (depth, step) in artifact.path.iter().enumerate() {
            let child = name_at(&artifact.path[..=depth]);
            let reference = json!({"name": step, "componentName": child, "version": version});
            let parent = components.entry(name_at(&artifact.path[..depth])).or_default();
            parent.references.insert(step.clone(), reference);
        }
        let type_ = match artifact.content {
            Content::Chart(_) | Content::ClusterRoleBinding => "helmChart",
            Content::Manifests { .. } | Content::Module(_) => "directoryTree",
            Content::Image => "ociImage",
        };
        components.entry(name_at(&artifact.path)).or_default().resources.push(json!({
            "name": artifact.resource, "type": type_, "version": artifact.version,
            "relation": "external", "access": access,
        }));
    }
    let describe = |(name, component): (String, Component)| {
        json!({
            "name": name, "version": version, "provider": {"name": "example.com"},
            "resources": component.resources,
            "componentReferences": component.references.into_values().collect::<Value>(),
        })
    };
    let constructor =
        json!({"components": components.into_iter().map(describe).collect::<Value>()});
    let constructor = programs.sandbox.write("constructor.yaml", constructor.to_string())?;

    let mut command = programs.command("ocm")?;
    command.args(["add", "component-version", "--repository", &format!("oci::{}", registry.url())]);
    // It has no digests for git, and would refuse an image that is missing on purpose.
    command.arg("--skip-reference-digest-processing").arg("--constructor").arg(constructor);
    run(command).await.map(drop)
}

#[derive(Default)]
struct Component {
    resources: Vec<Value>,
    references: BTreeMap<String, Value>,
}
