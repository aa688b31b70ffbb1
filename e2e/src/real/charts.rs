//! Small charts. Each holds one ConfigMap that says what was installed, and more if a value asks for it.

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

/// With the value `withClaim`, the chart has a claim and a workload. Neither ever becomes ready.
/// As in ingress-nginx, the image has a default digest and no value for its registry.
const STORAGE: &str = "{{ if .Values.withClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Values.fullnameOverride | default .Release.Name }}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Values.fullnameOverride | default .Release.Name }}
spec:
  selector: {matchLabels: {app: test}}
  template:
    metadata: {labels: {app: test}}
    spec:
      containers:
      - name: main
        image: {{ with .Values.image }}{{ .repository }}:{{ .tag }}{{ with .digest }}@{{ . }}{{ end }}{{ end }}
{{ end }}
";

/// With the value `alsoIn`, the chart fails until that namespace exists.
const ELSEWHERE: &str = "{{ with .Values.alsoIn }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}
  namespace: {{ . }}
{{ end }}
";

/// With the value `withTest`, the chart has a Helm test. The test's Pod ends only when someone says so.
const TEST: &str = "{{ if .Values.withTest }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: test:{{ .Values.image.tag }}
{{ end }}
";

/// With the value `withCrd`, the chart has a field that the API server drops.
const CRD: &str = "{{ if .Values.withCrd }}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toys.example.com
spec:
  group: example.com
  names: {kind: Toy, plural: toys}
  scope: Namespaced
  preserveUnknownFields: false
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
{{ end }}
";

/// With the value `app`, the chart has a Deployment that can run on a node. The image is `app.image` at the chart's
/// version. `app.persistence` adds a claim, except in the versions that `app.withoutClaimIn` lists.
const APP: &str = r#"{{ with .Values.app }}
{{ $hasClaim := and .persistence (not (has "VERSION" (.withoutClaimIn | default list))) }}
{{ if $hasClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $.Release.Name }}
  annotations: {{ .claimAnnotations | default dict | toJson }}
spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1Gi}}}
---
{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
spec:
  replicas: {{ .replicas | default 1 }}
  selector: {matchLabels: {app: {{ $.Release.Name }}}}
  template:
    metadata: {labels: {app: {{ $.Release.Name }}}}
    spec:
      terminationGracePeriodSeconds: 2
      automountServiceAccountToken: false
      containers:
      - name: main
        image: example.com/{{ .image | default "app" }}:VERSION
        env: [{name: GREETING, value: {{ $.Values.greeting | quote }}}]
        resources: {{ .resources | default dict | toJson }}
        volumeMounts: [{name: data, mountPath: /data}]
      volumes:
      - {{ if $hasClaim }}{name: data, persistentVolumeClaim: {claimName: {{ $.Release.Name }}}}{{ else }}{name: data, emptyDir: {}}{{ end }}
{{ end }}
"#;

/// The chart also has the objects in the map `objects`.
const OBJECTS: &str = "{{ range .Values.objects }}
---
{{ toYaml . }}
{{ end }}
";

const DEFAULT_VALUES: &str = "greeting: ''
image:
  repository: upstream/app
  tag: ''
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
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
    let head = format!("apiVersion: v2\nname: {}\nversion: {version}\n", artifact.chart_name());
    let name = "{{ .Values.fullnameOverride | default .Release.Name }}";
    let mut template = config_map(name, "{{ .Release.Namespace }}", label, artifact);
    template += "  image: {{ .Values.image.tag | quote }}\n";
    template += "  greeting: {{ .Values.greeting | quote }}\n";
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), head)?;
    fs::write(folder.join("values.yaml"), DEFAULT_VALUES)?;
    for (name, template) in [
        ("hook", HOOK),
        ("storage", STORAGE),
        ("elsewhere", ELSEWHERE),
        ("test", TEST),
        ("crd", CRD),
        ("app", &APP.replace("VERSION", label)),
        ("objects", OBJECTS),
    ] {
        fs::write(folder.join(format!("templates/{name}.yaml")), template)?;
    }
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
