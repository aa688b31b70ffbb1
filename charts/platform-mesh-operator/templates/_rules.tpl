{{/* What the operator may do, in all namespaces or in each that it watches. */}}
{{- define "operator.rules" }}
  # The input. A PlatformMesh is patched only for its finalizer and its revision annotation.
  - apiGroups: [core.platform-mesh.io]
    resources: [platformmeshes]
    verbs: [get, list, watch, patch]
  - apiGroups: [core.platform-mesh.io]
    resources: [platformmeshes/status]
    verbs: [patch]
  # A ManagedProvider is patched only for its finalizers and its inventory annotation.
  - apiGroups: [providers.platform-mesh.io]
    resources: [managedproviders]
    verbs: [get, list, watch, patch]
  - apiGroups: [providers.platform-mesh.io]
    resources: [managedproviders/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]

  # What it delivers. A server-side apply that creates needs both create and patch.
  - apiGroups: [delivery.ocm.software]
    resources: [resources]
    verbs: [get, list, watch, create, patch, delete]
  # The platform's own Component is only read. These are written for ManagedProviders.
  - apiGroups: [delivery.ocm.software]
    resources: [components, repositories]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, helmrepositories, ocirepositories]
    verbs: [get, list, watch, create, patch, delete]
  # A HelmChart says why a release does not get its chart, and `retry` annotates it. Flux leaves it
  # behind when a release is deleted without an uninstall.
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [applications, appprojects]
    verbs: [get, list, watch, create, patch, delete]

  # Revisions, kcp's credentials and CAs, and the kubeconfigs, which may go to any namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]

  # Whether what the releases install is running, and why not.
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events, pods]
    verbs: [list, watch]

  # Who owns an object that a chart names, and that exists already.
  {{- $common := dict
    "" "serviceaccounts, services"
    "apps" "daemonsets, deployments"
    "autoscaling" "horizontalpodautoscalers"
    "batch" "cronjobs, jobs"
    "networking.k8s.io" "ingresses, networkpolicies"
    "policy" "poddisruptionbudgets"
    "rbac.authorization.k8s.io" "rolebindings, roles"
  }}
  {{- if not .Values.watchNamespaces }}
  {{- $_ := set $common "admissionregistration.k8s.io" "mutatingwebhookconfigurations, validatingwebhookconfigurations" }}
  {{- $_ := set $common "networking.k8s.io" "ingressclasses, ingresses, networkpolicies" }}
  {{- $_ := set $common "rbac.authorization.k8s.io" "clusterrolebindings, clusterroles, rolebindings, roles" }}
  {{- $_ := set $common "storage.k8s.io" "storageclasses" }}
  {{- end }}
  {{- range $group, $resources := $common }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    verbs: [get]
  {{- end }}

  # The guarded kinds. An object is patched to be kept, and deleted only after an approval.
  {{- $guarded := dict
    "" "persistentvolumeclaims"
    "apps" "statefulsets"
    "acid.zalan.do" "postgresqls"
    "clickhouse.altinity.com" "clickhouseinstallations"
    "druid.gardener.cloud" "etcds"
    "elasticsearch.k8s.elastic.co" "elasticsearches"
    "k8s.mariadb.com" "mariadbs"
    "kafka.strimzi.io" "kafkanodepools, kafkas"
    "postgres-operator.crunchydata.com" "postgresclusters"
    "postgresql.cnpg.io" "clusters"
    "rabbitmq.com" "rabbitmqclusters"
  }}
  {{- if not .Values.watchNamespaces }}
  {{- $_ := set $guarded "" "namespaces, persistentvolumeclaims, persistentvolumes" }}
  {{- $_ := set $guarded "apiextensions.k8s.io" "customresourcedefinitions" }}
  {{- end }}
  {{- range $group, $resources := $guarded }}
  - apiGroups: [{{ quote $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list, watch, patch, delete]
  {{- end }}

  # What kcp needs, and whether it is up.
  - apiGroups: [cert-manager.io]
    resources: [certificates, issuers]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [operator.kcp.io]
    resources: [frontproxies, rootshards]
    verbs: [get, list, watch]
  {{- if (.Values.modules).enabled }}

  # It makes Modules for profiles, and so passes on the approvals that those hold.
  - apiGroups: [core.platform-mesh.io]
    resources: [modules]
    verbs: [get, list, watch, create, patch, delete, approve]
  - apiGroups: [core.platform-mesh.io]
    resources: [modules/status]
    verbs: [patch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods, serviceaccounts]
    verbs: [get, list, watch]
  # A Lease is patched to release the lock of a run that was killed.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
