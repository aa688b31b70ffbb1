{{/* Names are the Go chart's whatever the release is called, so that an upgrade works in place. */}}
{{- define "operator.name" -}}
platform-mesh-operator
{{- end }}

{{- define "operator.labels" -}}
app: {{ include "operator.name" . }}
app.kubernetes.io/name: {{ include "operator.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* With commas between them. */}}
{{- define "operator.trustedNamespaces" -}}
{{ (.Values.tenancy).trustedNamespaces | default (list .Release.Namespace "platform-mesh-system") | uniq | join "," }}
{{- end }}

{{/* The metadata of a namespaced object. Takes the root context and further labels. */}}
{{- define "operator.metadata" -}}
{{- $ := first . -}}
name: {{ include "operator.name" $ }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "operator.labels" $ | fromYaml | merge (dict) (last .) | toYaml | nindent 2 }}
{{- end }}

{{- define "operator.kcpNamespace" -}}
{{ .Values.rbac.kcpNamespace | default "platform-mesh-system" }}
{{- end }}

{{- define "operator.lease" -}}
{{ .Values.operator.leaderElectionId | default "81924e50.platform-mesh.org" }}
{{- end }}

{{/* As JSON: the namespaces that get Roles, or one empty name for a ClusterRole. */}}
{{- define "operator.roleNamespaces" -}}
{{ .Values.watchNamespaces | default (list "") | uniq | toJson }}
{{- end }}

{{/* A ClusterRole, or a Role in each watched namespace. Takes the root context, a name and rules. */}}
{{- define "operator.role" }}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- $rules := index . 2 }}
{{- range $namespace := include "operator.roleNamespaces" $root | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ ternary "ClusterRole" "Role" (empty $namespace) }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "operator.labels" $root | nindent 4 }}
rules:
{{- $rules }}
{{- end }}
{{- end }}

{{- define "operator.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "operator.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Older Go charts have image.name in place of the registry and the repository. */}}
{{- define "operator.imageName" -}}
{{- with .Values.image }}{{ .name | default (list .registry .repository | compact | join "/") }}{{ end }}
{{- end }}

{{- define "operator.imageTag" -}}
{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "operator.image" -}}
{{ include "operator.imageName" . }}
{{- with .Values.image.digest }}@{{ . }}{{ else }}:{{ include "operator.imageTag" . }}{{ end }}
{{- end }}

{{- define "operator.runnerImage" -}}
{{ .Values.modules.runnerImage | default (printf "%s-runner:%s" (include "operator.imageName" .) (include "operator.imageTag" .)) }}
{{- end }}

{{/* As JSON, in which a quantity must be text also where YAML has a number. */}}
{{- define "operator.runnerResources" -}}
{{- $all := dict }}
{{- range $kind, $amounts := .Values.modules.runnerResources }}
{{- $texts := dict }}
{{- range $name, $amount := $amounts }}{{ $_ := set $texts $name (toString $amount) }}{{ end }}
{{- $_ := set $all $kind $texts }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Switched on without entries, it has those of the Go chart, which local set-ups rely on. */}}
{{- define "operator.hostAliases" -}}
{{- $aliases := .Values.hostAliases }}
{{- if kindIs "map" $aliases }}
{{- $names := list "localhost" "portal.localhost" "kcp.localhost" "root.kcp.localhost" "kcp.api.portal.localhost" "nereus.kcp.localhost" "triton.kcp.localhost" }}
{{- $entries := $aliases.entries | default (list (dict "ip" "10.96.188.4" "hostnames" $names)) }}
{{- $aliases = ternary $entries list (eq (toString $aliases.enabled) "true") }}
{{- end }}
{{- with $aliases }}{{ toYaml . }}{{ end }}
{{- end }}
