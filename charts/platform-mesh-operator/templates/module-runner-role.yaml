{{- define "operator.runnerRules" }}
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
{{- /* What a Module's ServiceAccount needs. Bind it with a RoleBinding in the Module's namespace. */}}
{{- if (.Values.modules).enabled }}
{{- include "operator.role" (list . "platform-mesh-module-runner" (include "operator.runnerRules" .)) }}
{{- end }}
