{{- /* Not in crds/, which Helm never upgrades. `platform-mesh-operator crds` prints the file. */}}
{{- if .Values.crds.enabled }}
{{- range $index, $document := .Files.Get "files/crd.yaml" | splitList "\n---\n" }}
{{- $crd := fromYaml $document }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live }}
{{- /* Only the first must be ours. Another that someone else has installed stays theirs. */}}
{{- if or (eq $index 0) (not $live) (eq $owner $.Release.Name) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
