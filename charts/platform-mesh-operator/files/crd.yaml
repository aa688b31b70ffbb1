apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: platformmeshes.core.platform-mesh.io
spec:
  group: core.platform-mesh.io
  names:
    kind: PlatformMesh
    plural: platformmeshes
    singular: platformmesh
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='KcpsetupSubroutine')].status
      name: KCP
      type: string
    - jsonPath: .status.conditions[?(@.type=='KcpsetupSubroutine')].reason
      name: KCP_REASON
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='ProvidersecretSubroutine')].status
      name: SECRET
      type: string
    - jsonPath: .status.conditions[?(@.type=='ProvidersecretSubroutine')].reason
      name: SECRET_REASON
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='DeploymentSubroutine')].status
      name: DEPLOYMENT
      type: string
    - jsonPath: .status.conditions[?(@.type=='DeploymentSubroutine')].reason
      name: DEPLOYMENT_REASON
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='WaitSubroutine')].status
      name: WAIT
      type: string
    - jsonPath: .status.conditions[?(@.type=='WaitSubroutine')].reason
      name: WAIT_REASON
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: integer
    - jsonPath: .status.plan.id
      name: Plan
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.readyComponents
      name: Components
      type: string
    - jsonPath: .status.rollout.phase
      name: Rollout
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A platform, delivered through Flux or Argo CD and served by kcp.
        properties:
          spec:
            description: "The desired platform: a profile, and what this installation changes in it."
            properties:
              approval:
                description: Which changes wait for approval, and the approval itself.
                nullable: true
                properties:
                  approvePlan:
                    description: The id of the plan to apply, as `status.plan.id` or the `plan` command gives it.
                    type: string
                  autoPrune:
                    description: |-
                      When true, up to 3 reinstalls, moves, removals and revocations need no approval in Automatic
                      mode.
                    type: boolean
                  mode:
                    description: Whether ordinary changes wait for approval.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                type: object
              authentication:
                description: Not supported, and makes the input invalid. Newer Go operators set up OIDC with it.
                x-kubernetes-preserve-unknown-fields: true
              deletionPolicy:
                description: What deleting the PlatformMesh or the Module does.
                enum:
                - Orphan
                - Delete
                type: string
              exposure:
                description: The address under which users reach the platform. Templates read it.
                nullable: true
                properties:
                  baseDomain:
                    description: "The portal's domain. Default: `portal.localhost`."
                    type: string
                  port:
                    description: "The port. Default: 8443."
                    format: int64
                    type: integer
                  protocol:
                    description: "The URL scheme. Default: `https`."
                    type: string
                  traefikClusterIP:
                    description: "The template variable `traefikClusterIP`. Default: `--gateway-service-cluster-ip`."
                    type: string
                type: object
              featureToggles:
                description: Optional features that are switched on.
                items:
                  description: A feature that is switched on.
                  properties:
                    name:
                      description: The feature, such as `feature-enable-getting-started`.
                      type: string
                    parameters:
                      additionalProperties:
                        type: string
                      description: Accepted and not read.
                      type: object
                  type: object
                nullable: true
                type: array
              infraValues:
                description: Merged over the profile's `infra`.
                x-kubernetes-preserve-unknown-fields: true
              kcp:
                description: Workspaces, bindings and provider connections in kcp.
                nullable: true
                properties:
                  extraDefaultAPIBindings:
                    description: Bindings to add to the defaults of workspace types.
                    items:
                      description: An APIExport that every new workspace of a type binds.
                      properties:
                        export:
                          description: The APIExport's name.
                          type: string
                        path:
                          description: The APIExport's workspace.
                          type: string
                        workspaceTypePath:
                          description: The type, as `<workspace>:<name>`, such as `root:account`.
                          type: string
                      required:
                      - export
                      - path
                      - workspaceTypePath
                      type: object
                    nullable: true
                    type: array
                  extraProviderConnections:
                    description: Kubeconfig Secrets to make in addition.
                    items:
                      description: A Secret with a kubeconfig for kcp.
                      properties:
                        adminAuth:
                          description: |-
                            When true, the kubeconfig has kcp's admin credentials. Otherwise it has a scoped token,
                            which needs `path` and either `endpointSliceName` or `apiExportNames`.
                          type: boolean
                        apiExportName:
                          description: The older form of `apiExportNames`, for one export.
                          type: string
                        apiExportNames:
                          description: The APIExports in the workspace whose resources a scoped token may use.
                          items:
                            minLength: 1
                            type: string
                          type: array
                        endpointSliceName:
                          description: An APIExportEndpointSlice in the workspace, which gives the URL path and the export.
                          type: string
                        external:
                          description: When true, the server is kcp's public address and not the front proxy's Service.
                          type: boolean
                        namespace:
                          description: The Secret's namespace, which must exist.
                          type: string
                        path:
                          description: The workspace, such as `root:platform-mesh-system`.
                          type: string
                        rawPath:
                          description: "With `adminAuth`: a URL path to use in place of the workspace's."
                          type: string
                        readOnly:
                          description: When true, a scoped token may only get, list and watch. It cannot go with `adminAuth`.
                          type: boolean
                        secret:
                          description: The Secret's name.
                          type: string
                      required:
                      - secret
                      type: object
                    nullable: true
                    type: array
                  extraWorkspaces:
                    description: Workspaces to create in addition. They are never deleted.
                    items:
                      description: A workspace to create.
                      properties:
                        path:
                          description: Its whole path, such as `root:providers:acme`.
                          type: string
                        type:
                          description: Its type.
                          properties:
                            name:
                              description: The type's name.
                              type: string
                            path:
                              description: The workspace that holds the type.
                              type: string
                          required:
                          - name
                          - path
                          type: object
                      required:
                      - path
                      - type
                      type: object
                    nullable: true
                    type: array
                  providerConnections:
                    description: The kubeconfig Secrets to make. When empty, the twelve defaults are made.
                    items:
                      description: A Secret with a kubeconfig for kcp.
                      properties:
                        adminAuth:
                          description: |-
                            When true, the kubeconfig has kcp's admin credentials. Otherwise it has a scoped token,
                            which needs `path` and either `endpointSliceName` or `apiExportNames`.
                          type: boolean
                        apiExportName:
                          description: The older form of `apiExportNames`, for one export.
                          type: string
                        apiExportNames:
                          description: The APIExports in the workspace whose resources a scoped token may use.
                          items:
                            minLength: 1
                            type: string
                          type: array
                        endpointSliceName:
                          description: An APIExportEndpointSlice in the workspace, which gives the URL path and the export.
                          type: string
                        external:
                          description: When true, the server is kcp's public address and not the front proxy's Service.
                          type: boolean
                        namespace:
                          description: The Secret's namespace, which must exist.
                          type: string
                        path:
                          description: The workspace, such as `root:platform-mesh-system`.
                          type: string
                        rawPath:
                          description: "With `adminAuth`: a URL path to use in place of the workspace's."
                          type: string
                        readOnly:
                          description: When true, a scoped token may only get, list and watch. It cannot go with `adminAuth`.
                          type: boolean
                        secret:
                          description: The Secret's name.
                          type: string
                      required:
                      - secret
                      type: object
                    nullable: true
                    type: array
                type: object
              ocm:
                description: Replaces the `ocm` settings of both sections of the profile.
                nullable: true
                properties:
                  component:
                    description: The OCM Component object.
                    nullable: true
                    properties:
                      name:
                        default: platform-mesh
                        description: The object's name.
                        type: string
                    type: object
                  referencePath:
                    description: The references to follow from that component before each service's own.
                    items:
                      description: One step along OCM component references.
                      properties:
                        name:
                          description: The reference's name.
                          type: string
                      required:
                      - name
                      type: object
                    nullable: true
                    type: array
                  repo:
                    description: The OCM Repository object.
                    nullable: true
                    properties:
                      name:
                        default: platform-mesh
                        description: The object's name.
                        type: string
                    type: object
                type: object
              pinChartDigests:
                description: |-
                  Whether charts in OCI registries are pulled by the digest that OCM verified, so that pushing a
                  tag again changes nothing. By default Flux does so where OCM has a digest. `true` demands a
                  digest, and also counts for Argo CD. `false` pulls by tag.
                type: boolean
              pins:
                additionalProperties:
                  description: |-
                    What replaces OCM's answer for one Resource. With `version` alone, the location is still OCM's.
                    With a location too, OCM is not needed.
                  properties:
                    chart:
                      description: The chart's name in that repository.
                      type: string
                    digest:
                      description: The digest of a chart in an OCI registry, or of an image. OCM's own is never kept.
                      type: string
                    gitRepository:
                      description: "The location of a chart or of manifests in git: the repository's URL."
                      type: string
                    helmRepository:
                      description: "The location of a chart in a Helm repository: that repository's URL."
                      type: string
                    insecure:
                      description: Whether that registry is reached without TLS.
                      type: boolean
                    ociRepository:
                      description: The location of a chart in an OCI registry, such as `registry.example.com/charts/api`.
                      type: string
                    registry:
                      description: The location of an image, together with `repository`.
                      type: string
                    repository:
                      description: The image's name in that registry.
                      type: string
                    tagOnly:
                      description: "In place of an image's location: only the tag is put into the values."
                      type: boolean
                    version:
                      description: The chart's version, the commit, or the image's tag.
                      type: string
                  required:
                  - version
                  type: object
                description: |-
                  Versions that replace OCM's, by the name of their Resource. One in another namespace is
                  written as `namespace/name`.
                nullable: true
                type: object
              profileConfigMap:
                description: "The ConfigMap whose key `profile.yaml` is the profile. Default: `<name>-profile`."
                nullable: true
                properties:
                  name:
                    description: The ConfigMap's name.
                    minLength: 1
                    type: string
                  namespace:
                    description: "The ConfigMap's namespace. Default: the PlatformMesh's."
                    type: string
                required:
                - name
                type: object
              revisionHistoryLimit:
                description: "How many revisions are kept, from 1 to 100. Default: 10."
                format: int64
                type: integer
              rollbackTo:
                description: Keeps this revision in force until the field is removed.
                format: int64
                minimum: 1.0
                type: integer
              rollout:
                description: |-
                  How a new revision reaches the components. Without it, all move at once and no failure halts
                  anything.
                nullable: true
                properties:
                  maxParallel:
                    description: "With `Ordered`: how many components may be moving or soaking at a time. Default: no limit."
                    format: int64
                    type: integer
                  onFailure:
                    description: What a failure does to a rollout.
                    enum:
                    - Halt
                    - Rollback
                    type: string
                  soak:
                    description: "How long a component must stay Ready before it is done, such as `2m`. Default: `0s`."
                    type: string
                  strategy:
                    description: When the changed components move.
                    enum:
                    - AllAtOnce
                    - Ordered
                    type: string
                  timeout:
                    description: "How long one component may take to become Ready. Default: `15m`."
                    type: string
                type: object
              services:
                description: Not supported, and makes the input invalid. Newer Go operators choose the services with it.
                x-kubernetes-preserve-unknown-fields: true
              suspend:
                description: When true, the operator writes nothing but status and token renewals.
                type: boolean
              values:
                description: Merged over the profile's `components.services`. Helm values go at `<service>.values`.
                x-kubernetes-preserve-unknown-fields: true
              wait:
                description: Further objects that must be ready before the platform is.
                nullable: true
                properties:
                  resourceTypes:
                    description: The objects, on the cluster that runs Flux or Argo CD.
                    items:
                      description: One object, or all that match a selector, and the condition that they must have.
                      properties:
                        conditionStatus:
                          description: The status that the condition must have, such as `"True"`.
                          type: string
                        conditionType:
                          description: The condition's type, such as `Ready`.
                          type: string
                        group:
                          description: The API group; empty for the core group.
                          type: string
                        kind:
                          description: The kind.
                          type: string
                        matchExpressions:
                          description: Further requirements on the labels.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that the objects have. When nothing matches, the wait is over.
                          type: object
                        name:
                          description: One object, which must exist. Selectors are then ignored.
                          type: string
                        namespace:
                          description: The namespace. Without it, selectors match in every namespace.
                          type: string
                        version:
                          description: The API version.
                          type: string
                      required:
                      - group
                      - kind
                      - version
                      type: object
                    nullable: true
                    type: array
                type: object
            type: object
          status:
            description: What the operator last observed.
            properties:
              components:
                description: Every component, with its version and state.
                items:
                  description: One infra entry or service.
                  properties:
                    failingSince:
                      description: When it failed, if it has not come up since.
                      format: date-time
                      type: string
                    message:
                      description: Why it is not Ready.
                      type: string
                    name:
                      description: The name of its release and source.
                      type: string
                    namespace:
                      description: The namespace of its release and source.
                      type: string
                    rollout:
                      description: Where a component is in a rollout.
                      enum:
                      - Waiting
                      - Moving
                      - Soaking
                      - Done
                      - Failed
                      type: string
                    state:
                      description: How far it is.
                      enum:
                      - Ready
                      - Resolving
                      - AwaitingApproval
                      - Progressing
                      - Suspended
                      - Paused
                      - Contested
                      - Failed
                      - Removing
                      type: string
                    version:
                      description: The chart's version in the revision in force, or the one that it keeps until its turn in a rollout.
                      type: string
                  required:
                  - name
                  - namespace
                  - state
                  type: object
                type: array
              conditions:
                description: One condition for each subroutine that is switched on, then `Ready`.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              heldByRollback:
                description: True while `spec.rollbackTo` holds back an edit or a new version that came after it.
                type: boolean
              kcpWorkspaces:
                description: kcp's workspaces, with their observed phases.
                items:
                  description: A workspace in kcp.
                  properties:
                    name:
                      description: Its path.
                      type: string
                    phase:
                      description: Its phase.
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              lastHandledRetry:
                description: The value of the annotation `core.platform-mesh.io/retry` that was last acted on.
                type: string
              lastReadyRevision:
                description: The newest revision that became Ready. It is always kept, to roll back to.
                format: int64
                type: integer
              nextReconcileTime:
                description: Never set. It is here because the Go operator's CRD has it.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedProfile:
                description: |-
                  A digest of the profile that this status describes. An edit of the profile does not move
                  the generation.
                type: string
              pins:
                description: The Resources that are pinned, up to 500. Those for which OCM offers another version are first.
                items:
                  description: A Resource that is pinned.
                  properties:
                    component:
                      description: The component that it belongs to, as `namespace/name`.
                      type: string
                    offered:
                      description: The version that OCM offers. Empty while OCM has not resolved it.
                      type: string
                    resource:
                      description: Its key in `spec.pins`.
                      type: string
                    version:
                      description: The version that it is pinned to.
                      type: string
                  required:
                  - component
                  - resource
                  - version
                  type: object
                type: array
              plan:
                description: The plan that waits for approval.
                properties:
                  add:
                    description: How many objects it creates.
                    format: int64
                    type: integer
                  change:
                    description: How many objects it changes.
                    format: int64
                    type: integer
                  id:
                    description: What to put in `spec.approval.approvePlan`.
                    type: string
                  impacts:
                    description: Its changes that are more than an update, up to 200. The `plan` command shows all.
                    items:
                      description: A change that is more than an update.
                      properties:
                        kind:
                          description: The kind of the release, or `Secret` for a kubeconfig.
                          type: string
                        message:
                          description: The same in words, with the cause.
                          type: string
                        object:
                          description: That object, as `namespace/name`.
                          type: string
                        type:
                          description: What it does.
                          enum:
                          - update
                          - reinstall
                          - move
                          - removal
                          - revocation
                          type: string
                        uninstalls:
                          description: Whether Flux or Argo CD deletes what the release has installed.
                          type: boolean
                      required:
                      - kind
                      - message
                      - object
                      - type
                      - uninstalls
                      type: object
                    type: array
                  removals:
                    description: The releases that it uninstalls, as `namespace/name`.
                    items:
                      type: string
                    type: array
                  remove:
                    description: How many objects it deletes.
                    format: int64
                    type: integer
                required:
                - add
                - change
                - id
                - remove
                type: object
              readyComponents:
                description: How many components are Ready, as in `20/24`.
                type: string
              revision:
                description: The revision in force.
                format: int64
                type: integer
              rolledBackTo:
                description: |-
                  The revision that the platform has gone back to, while `spec.rollbackTo` or a failed rollout
                  keeps it there.
                format: int64
                type: integer
              rollout:
                description: The rollout of the revision in force, if that was recorded with `spec.rollout`.
                properties:
                  message:
                    description: What has failed, if something has.
                    type: string
                  phase:
                    description: How far it is.
                    enum:
                    - Progressing
                    - Halted
                    - RollingBack
                    - RolledBack
                    - Complete
                    type: string
                  revision:
                    description: The revision that is rolled out.
                    format: int64
                    type: integer
                required:
                - phase
                - revision
                type: object
              tenancy:
                description: Which namespaces the operator trusts. The `plan` command goes by it.
                properties:
                  tenantServiceAccount:
                    description: The ServiceAccount that a tenant's releases run as.
                    type: string
                  trustedNamespaces:
                    description: The trusted namespaces, or `*` for all. The list is empty if the PlatformMesh is a tenant's.
                    items:
                      type: string
                    type: array
                required:
                - tenantServiceAccount
                type: object
              version:
                description: The version of the platform's own OCM component that is in force.
                type: string
            type: object
        title: PlatformMesh
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedproviders.providers.platform-mesh.io
spec:
  group: providers.platform-mesh.io
  names:
    kind: ManagedProvider
    plural: managedproviders
    singular: managedprovider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A provider that the platform registers in kcp and installs.
        properties:
          spec:
            description: A provider that the platform registers in kcp and installs.
            properties:
              cleanupOnDelete:
                description: When true, deleting the ManagedProvider also deletes its workspace in kcp.
                type: boolean
              platformMeshRef:
                description: The PlatformMesh, in the same namespace, that must be Ready first.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              provider:
                description: Where its Provider is in kcp.
                nullable: true
                properties:
                  name:
                    description: Its name.
                    type: string
                  path:
                    description: The workspace that holds it, such as `root:providers`.
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(:[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                - path
                type: object
              providerHostOverride:
                description: The server address to put in its kubeconfig.
                type: string
              providerKubeconfigSecret:
                description: The Secret that gets a copy of its kubeconfig.
                nullable: true
                properties:
                  key:
                    description: The key.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - key
                - name
                type: object
              runtimeDeployments:
                description: The charts to install.
                items:
                  description: One chart. Give either `flux` or `ocm`.
                  properties:
                    flux:
                      description: A chart that Flux pulls directly.
                      properties:
                        chart:
                          description: The chart's name.
                          type: string
                        insecure:
                          description: When true, the registry is reached over plain HTTP.
                          type: boolean
                        registry:
                          description: The registry or the repository.
                          type: string
                        type:
                          default: oci
                          description: What `registry` is.
                          enum:
                          - oci
                          - helm
                          type: string
                        values:
                          description: Helm values.
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: The chart's version.
                          type: string
                      required:
                      - chart
                      - registry
                      - version
                      type: object
                    ocm:
                      description: A chart that OCM resolves.
                      properties:
                        component:
                          description: The component's name.
                          type: string
                        insecure:
                          description: When true, the registry is reached over plain HTTP.
                          type: boolean
                        name:
                          description: The name of the objects that are made for it.
                          type: string
                        referencePath:
                          description: The references to follow from that component.
                          items:
                            description: One step along OCM component references.
                            properties:
                              name:
                                description: The reference's name.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        registry:
                          description: The registry that holds the component.
                          type: string
                        resourceName:
                          description: The chart's name among the component's resources.
                          type: string
                        values:
                          description: Helm values.
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: The component's version.
                          type: string
                      required:
                      - component
                      - registry
                      - version
                      type: object
                  type: object
                type: array
              runtimeKubeconfigSecretName:
                description: The Secret with a kubeconfig for the cluster to install them in.
                type: string
            required:
            - platformMeshRef
            - runtimeDeployments
            type: object
          status:
            description: What was last observed of a ManagedProvider.
            properties:
              conditions:
                description: One condition for each subroutine, then `Ready`.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: How far it is.
                type: string
              providerKubeconfigSecretRef:
                description: The Secret that has the copy of its kubeconfig.
                properties:
                  name:
                    description: name is unique within a namespace to reference a secret resource.
                    type: string
                  namespace:
                    description: namespace defines the space within which the secret name must be unique.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: ManagedProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: modules.core.platform-mesh.io
spec:
  group: core.platform-mesh.io
  names:
    kind: Module
    plural: modules
    singular: module
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.plan.id
      name: Plan
      type: string
    - jsonPath: .status.lastAppliedRevision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An OpenTofu module that the operator plans and applies, in Jobs.
        properties:
          spec:
            description: An OpenTofu module that the operator plans and applies, in Jobs.
            properties:
              approval:
                description: Which plans wait for approval, and the one that is approved.
                nullable: true
                properties:
                  approvePlan:
                    description: The id of the plan to apply, as `status.plan.id` or the `plan` command gives it.
                    type: string
                  mode:
                    description: Whether ordinary changes wait for approval.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                type: object
              deletionPolicy:
                description: What deleting the PlatformMesh or the Module does.
                enum:
                - Orphan
                - Delete
                type: string
              driftInterval:
                description: "How often to plan although nothing has changed, such as `1h`. Default: never."
                type: string
              envFrom:
                description: Secrets and ConfigMaps whose keys are environment variables of OpenTofu. Later ones win.
                items:
                  description: A Secret or a ConfigMap in the same namespace.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                nullable: true
                type: array
              path:
                description: "The module's folder in the source. Default: its root."
                type: string
              serviceAccountName:
                description: "The ServiceAccount of the Jobs. Default: `default`."
                type: string
              sourceRef:
                description: The Flux source with the module's files, in the same namespace.
                properties:
                  kind:
                    description: Its kind.
                    enum:
                    - GitRepository
                    - OCIRepository
                    type: string
                  name:
                    description: Its name.
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: When true, no Job is started. One that runs is left to finish.
                type: boolean
              timeout:
                description: "How long one Job may take. Default: `1h`."
                type: string
              variables:
                description: Values for the module's variables. They win over `variablesFrom`.
                x-kubernetes-preserve-unknown-fields: true
              variablesFrom:
                description: Secrets and ConfigMaps whose keys are variables. Later ones win.
                items:
                  description: A Secret or a ConfigMap in the same namespace.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                nullable: true
                type: array
            required:
            - sourceRef
            type: object
          status:
            description: What was last observed of a Module.
            properties:
              conditions:
                description: One condition for each subroutine, then `Ready`.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastAppliedRevision:
                description: The revision of the source that the resources last agreed with.
                type: string
              lastAttemptedRevision:
                description: The revision of the source that the latest run has.
                type: string
              lastHandledReconcileAt:
                description: The value of the annotation `reconcile.fluxcd.io/requestedAt` that was last acted on.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              outputs:
                description: The names of the module's outputs.
                items:
                  type: string
                type: array
              plan:
                description: The plan that waits for approval.
                properties:
                  add:
                    description: How many objects it creates.
                    format: int64
                    type: integer
                  change:
                    description: How many objects it changes.
                    format: int64
                    type: integer
                  id:
                    description: What to put in `spec.approval.approvePlan`.
                    type: string
                  impacts:
                    description: Its changes that are more than an update, up to 200. The `plan` command shows all.
                    items:
                      description: A change that is more than an update.
                      properties:
                        kind:
                          description: The kind of the release, or `Secret` for a kubeconfig.
                          type: string
                        message:
                          description: The same in words, with the cause.
                          type: string
                        object:
                          description: That object, as `namespace/name`.
                          type: string
                        type:
                          description: What it does.
                          enum:
                          - update
                          - reinstall
                          - move
                          - removal
                          - revocation
                          type: string
                        uninstalls:
                          description: Whether Flux or Argo CD deletes what the release has installed.
                          type: boolean
                      required:
                      - kind
                      - message
                      - object
                      - type
                      - uninstalls
                      type: object
                    type: array
                  removals:
                    description: The releases that it uninstalls, as `namespace/name`.
                    items:
                      type: string
                    type: array
                  remove:
                    description: How many objects it deletes.
                    format: int64
                    type: integer
                required:
                - add
                - change
                - id
                - remove
                type: object
              state:
                description: The state that is on record.
                properties:
                  empty:
                    description: Whether it is known to have no resources.
                    type: boolean
                  lineage:
                    description: The id that OpenTofu gave the state when it made it.
                    type: string
                  serial:
                    description: A number that grows with each change.
                    format: int64
                    type: integer
                required:
                - lineage
                - serial
                type: object
              stateToAdopt:
                description: |-
                  While the state is not the one on record: the value of the annotation
                  `core.platform-mesh.io/adopt-state` that accepts it as it is.
                type: string
            type: object
        required:
        - spec
        title: Module
        type: object
    served: true
    storage: true
    subresources:
      status: {}
