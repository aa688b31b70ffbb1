{{- /* role.yaml has Roles of the plain name. */}}
{{- $name := print (include "operator.name" .) (ternary "" "-controller" (empty .Values.watchNamespaces)) }}
{{- include "operator.role" (list . $name (include "operator.rules" .)) }}
{{- range $namespace := include "operator.roleNamespaces" . | fromJsonArray }}
{{- $prefix := ternary "Cluster" "" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $prefix }}RoleBinding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "operator.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $prefix }}Role
  name: {{ $name }}
{{ include "operator.subjects" $ }}
{{- end }}
