//! Small charts. No Pod can run, so each holds one ConfigMap that says what was installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::tools::run;
use crate::{Artifact, Content, Sandbox, Tool};

/// A key with a space in it, which the API server refuses.
const REFUSED: &str = "  not allowed: \"\"\n";

/// With the value `hookKey`, Argo CD writes a ConfigMap with that key after each sync.
const HOOK: &str = "{{ with .Values.hookKey }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-hook
  annotations: {argocd.argoproj.io/hook: PostSync}
data:
  {{ quote . }}: ran
{{ end }}
";

const BINDING: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - kind: Group
    name: system:serviceaccounts:{{ .Release.Namespace }}
";

/// Writes the chart into `folder`. `label` is what its ConfigMap has under `chart`.
pub fn write_chart(folder: &Path, artifact: &Artifact, version: &str, label: &str) -> Result<()> {
    let head = format!("apiVersion: v2\nname: {}\nversion: {version}\n", artifact.name);
    let mut template =
        config_map("{{ .Release.Name }}", "{{ .Release.Namespace }}", label, artifact);
    template += "  image: {{ .Values.image.tag | quote }}\n";
    template += "  greeting: {{ .Values.greeting | quote }}\n";
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), head)?;
    fs::write(folder.join("values.yaml"), "image: {tag: ''}\ngreeting: ''\n")?;
    fs::write(folder.join("templates/hook.yaml"), HOOK)?;
    if artifact.content == Content::ClusterRoleBinding {
        fs::write(folder.join("templates/binding.yaml"), BINDING)?;
    }
    Ok(fs::write(folder.join("templates/config-map.yaml"), template)?)
}

pub fn write_manifests(folder: &Path, artifact: &Artifact, namespace: &str) -> Result<()> {
    let manifest = config_map(&artifact.name, namespace, &artifact.version, artifact);
    fs::create_dir_all(folder)?;
    Ok(fs::write(folder.join("config-map.yaml"), manifest)?)
}

fn config_map(name: &str, namespace: &str, label: &str, artifact: &Artifact) -> String {
    let refused = if artifact.is_broken { REFUSED } else { "" };
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  namespace: {namespace}\n\
         data:\n  chart: \"{label}\"\n{refused}"
    )
}

/// Packs the chart, and returns the archive.
pub async fn package(sandbox: &Sandbox, artifact: &Artifact, label: &str) -> Result<PathBuf> {
    let folder = sandbox.directory("chart")?;
    write_chart(&folder.join("source"), artifact, &artifact.version, label)?;
    let mut command = helm(sandbox).await?;
    command.args(["package", "source"]).current_dir(&folder);
    run(command).await?;
    Ok(folder.join(format!("{}-{}.tgz", artifact.name, artifact.version)))
}

/// Helm, without the user's configuration.
pub async fn helm(sandbox: &Sandbox) -> Result<Command> {
    let mut command = Tool::Helm.command().await?;
    command.env_clear().env("HOME", sandbox.folder());
    Ok(command)
}
