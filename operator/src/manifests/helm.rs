//! Running `helm template` as Flux or Argo CD would run Helm.

use std::path::Path;

use serde_json::Value;

use super::kustomize::objects_in;
use super::programs::{Previewed, go_program};
use super::recipe::{Recipe, RenderingTool};
use super::server::Capabilities;
use super::sources::SourceCache;
use crate::view::manifests::{CrdPolicy, NotPreviewed, ObjectRole};

/// Helm writes this before each file's objects. Inside an object, such a line would be indented.
const FILE_MARK: &str = "\n---\n# Source: ";
/// No single argument may get too long.
const API_VERSIONS_PER_FLAG: usize = 200;

pub(super) struct HelmRun<'a> {
    pub recipe: &'a Recipe,
    pub chart: &'a Path,
    pub capabilities: &'a Capabilities,
    pub is_upgrade: bool,
}

impl SourceCache {
    /// The values go through a pipe, so that those from Secrets show in no command line.
    pub async fn helm_template(
        &self,
        run: &HelmRun<'_>,
        values: &Value,
    ) -> Previewed<Vec<(ObjectRole, Value)>> {
        let HelmRun {
            recipe: Recipe { name, namespace, helm, tool, overlays, .. },
            chart,
            capabilities,
            is_upgrade,
        } = run;
        let is_flux = *tool == RenderingTool::FluxHelm;
        let mut command = go_program("helm");
        command.args([
            "template",
            "--skip-tests",
            "--values=-",
            &format!("--namespace={namespace}"),
        ]);
        let switches = [
            (*is_upgrade, "--is-upgrade"),
            (is_flux || helm.crds != CrdPolicy::Skip, "--include-crds"),
            (helm.skips_hooks, "--no-hooks"),
            (helm.skips_schema, "--skip-schema-validation"),
        ];
        command.args(switches.iter().filter(|(is_on, _)| *is_on).map(|(_, flag)| flag));
        command
            .args(capabilities.version.iter().map(|version| format!("--kube-version={version}")));
        command.args(
            capabilities
                .api_versions
                .chunks(API_VERSIONS_PER_FLAG)
                .map(|some| format!("--api-versions={}", some.join(","))),
        );
        command.args(["--", name]).arg(chart);
        let rendered = self.programs.compute(&mut command, &values.to_string()).await;
        let broken =
            |said: String| NotPreviewed::broken(format!("the chart does not render: {said}"));
        let text = format!("\n{}", rendered.map_err(|failure| failure.or(broken))?.stdout);

        let (mut crds, mut objects) = (Vec::new(), Vec::new());
        for file in text.split(FILE_MARK).skip(1) {
            let (path, content) = file.split_once('\n').unwrap_or_default();
            let list =
                if is_flux && !path.contains("/templates/") { &mut crds } else { &mut objects };
            list.extend(objects_in(&format!("{content}\n")).map_err(|why| why.about(path))?);
        }
        if is_flux {
            objects = self.post_render(objects, overlays).await?;
        }
        let crds = crds.into_iter().map(|crd| (ObjectRole::CrdFolder, crd));
        Ok(crds.chain(objects.into_iter().map(|object| (role_of(&object), object))).collect())
    }
}

pub(super) fn role_of(object: &Value) -> ObjectRole {
    let annotations = &object["metadata"]["annotations"];
    let is_hook =
        ["helm.sh/hook", "argocd.argoproj.io/hook"].iter().any(|key| annotations[key].is_string());
    if is_hook { ObjectRole::Hook } else { ObjectRole::Applied }
}
