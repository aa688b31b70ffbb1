{{- $namespaces := list .Release.Namespace }}
{{- $kcp := include "operator.kcpNamespace" . }}
{{- /* A platform without kcp need not have the default namespace. */}}
{{- /* Nor is it another installation's business. */}}
{{- $isWatched := or (not .Values.watchNamespaces) (has $kcp .Values.watchNamespaces) }}
{{- if and $isWatched (ne $kcp .Release.Namespace) (or .Values.rbac.kcpNamespace .Values.watchNamespaces (lookup "v1" "Namespace" "" $kcp)) }}
{{- $namespaces = append $namespaces $kcp }}
{{- end }}
{{- range $namespace := $namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "operator.name" $ }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "operator.labels" $ | nindent 4 }}
rules:
  # To restart kcp when its webhook's CA changes, and itself for Istio's sidecar.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  {{- if eq $namespace $.Release.Namespace }}
  # A create cannot be limited to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "operator.lease" $ | quote }}]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "operator.name" $ }}
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "operator.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "operator.name" $ }}
{{ include "operator.subjects" $ }}
{{- end }}
