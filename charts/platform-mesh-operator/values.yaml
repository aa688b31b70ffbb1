# Where the Go operator's chart has a value for the same thing, the name is the same.

image:
  registry: ""
  repository: platform-mesh-operator
  # Default: the chart's appVersion.
  tag: ""
  # Replaces the tag.
  digest: ""
imagePullPolicy: IfNotPresent
# The name of a Secret.
imagePullSecret: ""

crds:
  # Installs and upgrades the CRDs. An uninstall leaves them.
  enabled: true

operator:
  leaderElect: true
  # The name of the Lease. Default: the Go operator's, so that the two never work at once.
  leaderElectionId: ""
  maxConcurrentReconciles: 10
  # Keep it below deployment.terminationGracePeriodSeconds.
  shutdownTimeout: 1m

# Look only at these namespaces, with a Role in each and no ClusterRole. Empty: all.
watchNamespaces: []

tenancy:
  # Every other namespace is a tenant's, which can reach only itself. Empty: the release's namespace
  # and platform-mesh-system. With ["*"], whoever may create a PlatformMesh has the operator's rights.
  trustedNamespaces: []
  # The ServiceAccount of its own namespace as which a tenant's releases run.
  serviceAccount: default

# Further flags. They come last, so they win. Setting this replaces the item below.
extraArgs:
  - --subroutines-feature-toggles-enabled=true

log:
  level: info
  noJson: false
region: local
environment: local

tracing:
  enabled: false
  collector:
    # host:port of an OTLP receiver for gRPC, without TLS.
    endpoint: observability-opentelemetry-collector.observability.svc.cluster.local:4317

idp:
  registrationAllowed: false

jwt:
  # The claim of an OIDC token that names its user. The kcp manifests read it as userClaim.
  userIdClaim: email

istio:
  # Asks for a sidecar, and makes the operator wait for Istio.
  enabled: false

kcpManifests:
  # A volume source whose content has the folders kcp/ and features/. Empty: those of the image.
  volume: {}
  # The folder of that volume that holds them. With this, the kubelet never updates a ConfigMap or a
  # projected volume, so a change needs a new Pod.
  subPath: ""

# The PlatformMesh, its profile and the OCM Resources are on another cluster.
remoteRuntime:
  enabled: false
  # The operator's kubeconfig for that cluster.
  secretName: platform-mesh-secret
  secretKey: kubeconfig
  # Flux's kubeconfig for it, in the namespace of the releases.
  infra:
    secretName: platform-mesh-secret
    secretKey: kubeconfig

# Flux or Argo CD is on another cluster.
remoteInfra:
  enabled: false
  secretName: platform-mesh-kubeconfig
  secretKey: kubeconfig

rbac:
  # Where kcp runs. The operator restarts its Pods when a CA changes. Default: platform-mesh-system,
  # which gets the Role for that only if Helm can see that it exists.
  kcpNamespace: ""
  # Further rules of the ClusterRole. Each kind in spec.wait needs get, list and watch. A custom kind counts for a
  # component's health with list and watch. A kind in `protect` needs get, patch and delete too.
  extraRules: []

modules:
  # Reconciles Modules, which run OpenTofu in Jobs, and gives the operator the rights for that.
  enabled: false
  # The image of those Jobs. Default: the operator's, with -runner after its repository.
  runnerImage: ""
  runnerResources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 2Gi
  # How many Jobs run at once.
  maxRuns: 10
  networkPolicy:
    # Lets the Jobs reach source-controller, which a default Flux keeps from other namespaces. They can then
    # fetch every source's artifact.
    enabled: false
    fluxNamespace: flux-system
    # The namespaces of the Jobs. Default: the trusted namespaces.
    namespaces: []

approvalPolicy:
  # A ValidatingAdmissionPolicy. Approving a plan, and weakening the gate, then need the verb `approve`
  # on the PlatformMesh or the Module, and nobody can record another's name as the approver's.
  enabled: false

health:
  port: 8090
metrics:
  port: 9090
  # TLS with a self-signed certificate.
  secure: false
enableHttp2: true

monitoring:
  # The first two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Where your team reads this project's docs/ folder. Each alert links to its remedy there.
    manualUrl: docs
  dashboard:
    enabled: false
    # What Grafana's sidecar looks for.
    labels:
      grafana_dashboard: "1"

deployment:
  replicas: 1
  terminationGracePeriodSeconds: 70
  resources:
    requests:
      cpu: 40m
      memory: 50Mi
    limits:
      memory: 512Mi
  template:
    annotations: {}
    labels: {}

podDisruptionBudget:
  # With more than one replica, lets only one be evicted at a time.
  enabled: true

extraEnvs: []
extraVolumes: []
extraVolumeMounts: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
# Either a Pod's list, or {enabled: true, entries: <that list>}.
# hostAliases: []
