{{- /* For people. None is bound, and none is aggregated, since an editor can have much power. */}}
{{- define "operator.viewerRules" }}
  - apiGroups: [core.platform-mesh.io]
    resources: [platformmeshes, modules]
    verbs: [get, list, watch]
  - apiGroups: [providers.platform-mesh.io]
    resources: [managedproviders]
    verbs: [get, list, watch]
  # `status` shows these. Releases and profiles hold Helm values, so a viewer sees those too.
  - apiGroups: [delivery.ocm.software]
    resources: [components, repositories, resources]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, helmcharts, helmrepositories, ocirepositories]
    verbs: [get, list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io, argoproj.io]
    resources: [helmreleases, kustomizations, applications]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, events]
    verbs: [get, list, watch]
{{- end }}

{{- define "operator.planRules" }}
  {{- include "operator.viewerRules" . }}
  # `plan` and `history` read the revisions, and RBAC cannot tell those from other Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
{{- end }}

{{- define "operator.editorRules" }}
  {{- include "operator.planRules" . }}
  - apiGroups: [core.platform-mesh.io]
    resources: [platformmeshes, modules]
    verbs: [create, update, patch, delete]
  - apiGroups: [providers.platform-mesh.io]
    resources: [managedproviders]
    verbs: [create, update, patch, delete]
  # They choose the platform's version.
  - apiGroups: [delivery.ocm.software]
    resources: [components, repositories]
    verbs: [create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update, patch, delete]
{{- end }}

{{- define "operator.approverRules" }}
  {{- include "operator.planRules" . }}
  # An approval is a patch. Only approvalPolicy.enabled asks for the verb `approve`.
  - apiGroups: [core.platform-mesh.io]
    resources: [platformmeshes, modules]
    verbs: [patch, approve]
  - apiGroups: [providers.platform-mesh.io]
    resources: [managedproviders]
    verbs: [patch, approve]
{{- end }}

{{- range $role := list "viewer" "editor" "approver" }}
{{- include "operator.role" (list $ (print "platform-mesh-" $role) (include (printf "operator.%sRules" $role) $)) }}
{{- end }}
