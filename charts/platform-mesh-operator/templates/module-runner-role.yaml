{{- if (.Values.modules).enabled }}
# What a Module's ServiceAccount needs. Bind it with a RoleBinding in the Module's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: platform-mesh-module-runner
  labels:
    {{- include "operator.labels" . | nindent 4 }}
rules:
  # Without delete, a module's code cannot remove the snapshots of its state.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update, patch]
{{- end }}
