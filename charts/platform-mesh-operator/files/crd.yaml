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
                    description: When true, up to 3 reinstalls, moves, removals and revocations need no approval in Automatic mode.
                    type: boolean
                  mode:
                    description: Whether ordinary changes wait for approval.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                type: object
              authentication:
                description: This field, with which newer Go operators set up OIDC, is unsupported and makes the input invalid.
                x-kubernetes-preserve-unknown-fields: true
              deletionPolicy:
                description: What deleting the PlatformMesh or the Module does.
                enum:
                - Orphan
                - Delete
                type: string
              exposure:
                description: The address under which users reach the platform. The profile's templates read this address.
                nullable: true
                properties:
                  baseDomain:
                    description: "The portal's domain. Default: `portal.localhost`."
                    type: string
                  port:
                    description: "The port of the public address. Default: 8443."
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
                      description: The parameters are accepted and ignored.
                      type: object
                  type: object
                nullable: true
                type: array
              infraValues:
                description: The values to merge over the profile's `infra`.
                x-kubernetes-preserve-unknown-fields: true
              kcp:
                description: Workspaces, bindings and provider connections in kcp.
                nullable: true
                properties:
                  extraDefaultAPIBindings:
                    description: The APIExports to add to the default API bindings of workspace types.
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
                          description: The WorkspaceType, as `<workspace>:<name>`, such as `root:account`.
                          type: string
                      required:
                      - export
                      - path
                      - workspaceTypePath
                      type: object
                    nullable: true
                    type: array
                  extraProviderConnections:
                    description: The kubeconfig Secrets to create in addition to `providerConnections` or the defaults.
                    items:
                      description: A Secret with a kubeconfig for kcp.
                      properties:
                        adminAuth:
                          description: |-
                            When true, the kubeconfig has kcp's admin credentials. Otherwise the kubeconfig has a scoped token,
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
                          description: The workspace that the kubeconfig points to, such as `root:platform-mesh-system`.
                          type: string
                        rawPath:
                          description: "With `adminAuth`: a URL path to use in place of the workspace's URL path."
                          type: string
                        readOnly:
                          description: When true, a scoped token may only get, list and watch. `readOnly` cannot be used with `adminAuth`.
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
                    description: The workspaces to create in addition to the manifests' workspaces. Extra workspaces are never deleted.
                    items:
                      description: A workspace to create.
                      properties:
                        path:
                          description: The workspace's full path, such as `root:providers:acme`.
                          type: string
                        type:
                          description: The workspace's type.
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
                    description: The kubeconfig Secrets to create. When the list is empty, the twelve default Secrets are created.
                    items:
                      description: A Secret with a kubeconfig for kcp.
                      properties:
                        adminAuth:
                          description: |-
                            When true, the kubeconfig has kcp's admin credentials. Otherwise the kubeconfig has a scoped token,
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
                          description: The workspace that the kubeconfig points to, such as `root:platform-mesh-system`.
                          type: string
                        rawPath:
                          description: "With `adminAuth`: a URL path to use in place of the workspace's URL path."
                          type: string
                        readOnly:
                          description: When true, a scoped token may only get, list and watch. `readOnly` cannot be used with `adminAuth`.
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
                description: The OCM settings that replace `ocm` in both sections of the profile.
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
                    description: The references to follow from `component`, before each service's own references.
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
                  Whether charts in OCI registries are pulled by the digest that OCM verified, so that pushing a tag
                  again changes nothing. By default Flux pulls by digest where OCM has a digest. `true` requires a
                  digest, and also applies to Argo CD. `false` pulls by tag.
                type: boolean
              pinnedVersion:
                description: |-
                  The platform's version that `pins` lock. While there are pins, the status and the history show this
                  version in place of the version that OCM offers.
                type: string
              pins:
                additionalProperties:
                  description: |-
                    A pin replaces what OCM resolves for one Resource. With `version` alone, OCM still supplies the location.
                    With a location too, OCM is not needed.
                  properties:
                    chart:
                      description: The chart's name in `helmRepository`.
                      type: string
                    digest:
                      description: The digest of a chart in an OCI registry, or of an image. The digest that OCM resolves is never kept.
                      type: string
                    gitRepository:
                      description: "The location of a chart or of manifests in git: the repository's URL."
                      type: string
                    helmRepository:
                      description: "The location of a chart in a Helm repository: that repository's URL."
                      type: string
                    insecure:
                      description: Whether the registry of `ociRepository` is reached without TLS.
                      type: boolean
                    ociRepository:
                      description: The location of a chart in an OCI registry, such as `registry.example.com/charts/api`.
                      type: string
                    registry:
                      description: The location of an image, together with `repository`.
                      type: string
                    repository:
                      description: The image's name in `registry`.
                      type: string
                    tagOnly:
                      description: When true, only the image's tag is put into the values. Set `tagOnly` in place of an image's location.
                      type: boolean
                    version:
                      description: The chart's version, the commit, or the image's tag.
                      type: string
                  required:
                  - version
                  type: object
                description: |-
                  The versions that replace what OCM resolves, by the name of the Resource. A Resource in another
                  namespace is written as `namespace/name`.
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
                    description: "The ConfigMap's namespace. Default: the PlatformMesh's namespace."
                    type: string
                required:
                - name
                type: object
              revisionHistoryLimit:
                description: "How many revisions are kept, from 1 to 100. Default: 10."
                format: int64
                type: integer
              rollbackTo:
                description: The revision to roll back to. That revision stays in force until the field is removed.
                format: int64
                minimum: 1.0
                type: integer
              rollout:
                description: |-
                  How a new revision reaches the components. Without `rollout`, all components move at once and no
                  failure halts anything.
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
                description: This field, with which newer Go operators choose services, is unsupported and makes the input invalid.
                x-kubernetes-preserve-unknown-fields: true
              suspend:
                description: When true, the operator writes nothing but status and token renewals.
                type: boolean
              values:
                description: The values to merge over the profile's `components.services`. Helm values go at `<service>.values`.
                x-kubernetes-preserve-unknown-fields: true
              wait:
                description: Further objects that must be ready before the platform is Ready.
                nullable: true
                properties:
                  resourceTypes:
                    description: The objects to wait for, on the cluster that runs Flux or Argo CD.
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
                          description: The objects' API group, which is empty for the core group.
                          type: string
                        kind:
                          description: The objects' kind.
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
                          description: The name of one object, which must exist. When `name` is set, the selectors are ignored.
                          type: string
                        namespace:
                          description: The objects' namespace. Without `namespace`, the selectors match in every namespace.
                          type: string
                        version:
                          description: The objects' API version.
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
                    desiredVersion:
                      description: The chart's version that the input asks for, while a rollout or a failure keeps the component on another.
                      type: string
                    failingSince:
                      description: When the component failed, if it has not recovered since.
                      format: date-time
                      type: string
                    lastGoodVersion:
                      description: The chart's version that the component last ran well with, while a rollout tries another.
                      type: string
                    message:
                      description: Why the component is not Ready.
                      type: string
                    name:
                      description: The name of the component's release and source.
                      type: string
                    namespace:
                      description: The namespace of the component's release and source.
                      type: string
                    pod:
                      description: The Pod that the message is about.
                      properties:
                        container:
                          description: The container that has exited, if one has.
                          type: string
                        name:
                          description: The Pod's name.
                          type: string
                        namespace:
                          description: The Pod's namespace.
                          type: string
                        restarted:
                          description: Whether the kubelet starts that container again, so that its previous log has the cause.
                          type: boolean
                      required:
                      - name
                      - namespace
                      type: object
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
                      description: The component's state.
                      enum:
                      - Ready
                      - Resolving
                      - AwaitingApproval
                      - Progressing
                      - Suspended
                      - Paused
                      - Contested
                      - Failed
                      - Degraded
                      - Removing
                      type: string
                    version:
                      description: The chart's version that the component was last given.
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
                description: True while `spec.rollbackTo` blocks an edit or a new version that came after the rollback.
                type: boolean
              kcpWorkspaces:
                description: kcp's workspaces, with their observed phases.
                items:
                  description: A workspace in kcp.
                  properties:
                    name:
                      description: The workspace's path.
                      type: string
                    phase:
                      description: The workspace's phase.
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              keptObjects:
                description: The guarded objects that their charts have dropped, and that stay, up to 200.
                items:
                  description: An object with data, which the operator guards.
                  properties:
                    apiVersion:
                      description: The object's API version.
                      type: string
                    component:
                      description: The component whose release has installed the object, as `namespace/name`.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, which is empty for a cluster-scoped object.
                      type: string
                    uid:
                      description: The object's UID, unless the operator cannot read the object.
                      type: string
                  required:
                  - apiVersion
                  - component
                  - kind
                  - name
                  type: object
                type: array
              lastHandledRetry:
                description: The value of the annotation `core.platform-mesh.io/retry` that was last acted on.
                type: string
              lastReadyRevision:
                description: The newest revision that became Ready. This revision is always kept, to roll back to.
                format: int64
                type: integer
              nextReconcileTime:
                description: The operator never sets this field, which exists because the Go operator's CRD has it.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedProfile:
                description: |-
                  A digest of the profile that this status describes. An edit of the profile does not change the
                  generation.
                type: string
              pins:
                description: The pinned Resources, up to 500. The Resources for which OCM offers another version come first.
                items:
                  description: A Resource that is pinned.
                  properties:
                    component:
                      description: The component that the Resource belongs to, as `namespace/name`.
                      type: string
                    offered:
                      description: The version that OCM offers. The field is empty while OCM has not resolved the Resource.
                      type: string
                    resource:
                      description: The pin's key in `spec.pins`.
                      type: string
                    version:
                      description: The version that the Resource is pinned to.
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
                    description: How many objects the plan creates.
                    format: int64
                    type: integer
                  change:
                    description: How many objects the plan changes.
                    format: int64
                    type: integer
                  id:
                    description: The plan's id, to put in `spec.approval.approvePlan`.
                    type: string
                  impacts:
                    description: The plan's changes that are more than an update, up to 200. The `plan` command shows all changes.
                    items:
                      description: A change that is more than an update.
                      properties:
                        deletes:
                          description: The guarded objects that the change deletes, up to 20.
                          items:
                            description: An object with data, which the operator guards.
                            properties:
                              apiVersion:
                                description: The object's API version.
                                type: string
                              component:
                                description: The component whose release has installed the object, as `namespace/name`.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, which is empty for a cluster-scoped object.
                                type: string
                              uid:
                                description: The object's UID, unless the operator cannot read the object.
                                type: string
                            required:
                            - apiVersion
                            - component
                            - kind
                            - name
                            type: object
                          type: array
                        kind:
                          description: The kind of the release, or `Secret` for a kubeconfig.
                          type: string
                        message:
                          description: The change in words, with its cause.
                          type: string
                        object:
                          description: The release or the Secret, as `namespace/name`.
                          type: string
                        type:
                          description: What the change does to the object.
                          enum:
                          - update
                          - reinstall
                          - move
                          - removal
                          - revocation
                          - deletion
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
                  outputs:
                    description: The outputs that a Module's plan changes, up to 200.
                    items:
                      type: string
                    type: array
                  removals:
                    description: The releases that the plan uninstalls, as `namespace/name`.
                    items:
                      type: string
                    type: array
                  remove:
                    description: How many objects the plan deletes.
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
                  keeps it there. The field is set once every component is back.
                format: int64
                type: integer
              rollout:
                description: The rollout of the revision in force, if the revision was recorded with `spec.rollout`.
                properties:
                  backTo:
                    description: The revision that the components go back to, or have gone back to.
                    format: int64
                    type: integer
                  message:
                    description: The cause of the failure, if the rollout has failed.
                    type: string
                  phase:
                    description: The rollout's phase.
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
                description: Which namespaces the operator trusts. The `plan` command reads this field.
                properties:
                  tenantServiceAccount:
                    description: The ServiceAccount that a tenant's releases run as.
                    type: string
                  trustedNamespaces:
                    description: The trusted namespaces, or `*` for all. The list is empty if the PlatformMesh belongs to a tenant.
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
                description: When true, deleting the ManagedProvider also deletes the Provider and its workspace in kcp.
                type: boolean
              platformMeshRef:
                description: The PlatformMesh, in the same namespace, that must be Ready first.
                properties:
                  name:
                    description: The PlatformMesh's name.
                    type: string
                required:
                - name
                type: object
              provider:
                description: The name and the workspace of the Provider in kcp.
                nullable: true
                properties:
                  name:
                    description: The Provider's name.
                    type: string
                  path:
                    description: The workspace that contains the Provider, such as `root:providers`.
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?(:[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                - path
                type: object
              providerHostOverride:
                description: The server address to put in the Provider's kubeconfig.
                type: string
              providerKubeconfigSecret:
                description: The Secret that gets a copy of the Provider's kubeconfig.
                nullable: true
                properties:
                  key:
                    description: The key in the Secret's data.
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
                          description: Whether `registry` is an OCI registry or a Helm repository.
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
                          description: The name of the objects that are created for the chart.
                          type: string
                        referencePath:
                          description: The references to follow from `component`.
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
                description: The Secret with a kubeconfig for the cluster to install the charts in.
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
                description: The ManagedProvider's phase, such as `Deploying` or `Ready`.
                type: string
              providerKubeconfigSecretRef:
                description: The Secret that has the copy of the Provider's kubeconfig.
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
                description: Which plans wait for approval, and which plan is approved.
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
              backendConfigFrom:
                description: The Secrets and ConfigMaps whose keys are settings of the module's `backend` block. Later entries win.
                items:
                  description: A Secret or a ConfigMap in the same namespace.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                nullable: true
                type: array
              copyOutputsTo:
                description: Further namespaces that get the Secret with the outputs. A tenant may name none.
                items:
                  type: string
                nullable: true
                type: array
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
                description: The Secrets and ConfigMaps whose keys are OpenTofu's environment variables. Later entries win.
                items:
                  description: A Secret or a ConfigMap in the same namespace.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                nullable: true
                type: array
              path:
                description: "The module's folder in the source. Default: the root of the source."
                type: string
              runner:
                description: Settings of the Jobs' Pods.
                nullable: true
                properties:
                  affinity:
                    description: The Pod's `affinity`.
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Further annotations of the Pod.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Further labels of the Pod.
                    nullable: true
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The Pod's `nodeSelector`.
                    nullable: true
                    type: object
                  priorityClassName:
                    description: The Pod's `priorityClassName`.
                    type: string
                  resources:
                    description: The container's `requests` and `limits`. Each amount replaces the operator's default for that resource.
                    x-kubernetes-preserve-unknown-fields: true
                  runtimeClassName:
                    description: The Pod's `runtimeClassName`.
                    type: string
                  tolerations:
                    description: The Pod's `tolerations`.
                    items:
                      description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    nullable: true
                    type: array
                  volumeMounts:
                    description: Where the container mounts those volumes.
                    items:
                      description: VolumeMount describes a mounting of a Volume within a container.
                      properties:
                        mountPath:
                          description: Path within the container at which the volume should be mounted.  Must not contain ':'.
                          type: string
                        mountPropagation:
                          description: mountPropagation determines how mounts are propagated from the host to container and the other way around. When not set, MountPropagationNone is used. This field is beta in 1.10. When RecursiveReadOnly is set to IfPossible or to Enabled, MountPropagation must be None or unspecified (which defaults to None).
                          type: string
                        name:
                          description: This must match the Name of a Volume.
                          type: string
                        readOnly:
                          description: Mounted read-only if true, read-write otherwise (false or unspecified). Defaults to false.
                          type: boolean
                        recursiveReadOnly:
                          description: |-
                            RecursiveReadOnly specifies whether read-only mounts should be handled recursively.

                            If ReadOnly is false, this field has no meaning and must be unspecified.

                            If ReadOnly is true, and this field is set to Disabled, the mount is not made recursively read-only.  If this field is set to IfPossible, the mount is made recursively read-only, if it is supported by the container runtime.  If this field is set to Enabled, the mount is made recursively read-only if it is supported by the container runtime, otherwise the pod will not be started and an error will be generated to indicate the reason.

                            If this field is set to IfPossible or Enabled, MountPropagation must be set to None (or be unspecified, which defaults to None).

                            If this field is not specified, it is treated as an equivalent of Disabled.
                          type: string
                        subPath:
                          description: Path within the volume from which the container's volume should be mounted. Defaults to "" (volume's root).
                          type: string
                        subPathExpr:
                          description: Expanded path within the volume from which the container's volume should be mounted. Behaves similarly to SubPath but environment variable references $(VAR_NAME) are expanded using the container's environment. Defaults to "" (volume's root). SubPathExpr and SubPath are mutually exclusive.
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    nullable: true
                    type: array
                  volumes:
                    description: Further `volumes` of the Pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
              serviceAccountName:
                description: "The ServiceAccount of the Jobs. Default: `default`."
                type: string
              sourceRef:
                description: The Flux source with the module's files, in the same namespace.
                properties:
                  kind:
                    description: The source's kind.
                    enum:
                    - GitRepository
                    - OCIRepository
                    type: string
                  name:
                    description: The source's name.
                    type: string
                required:
                - kind
                - name
                type: object
              stateBackend:
                description: Where the state of a module without a `backend` block is kept.
                enum:
                - Kubernetes
                type: string
              suspend:
                description: When true, no Job is started. A running Job is left to finish.
                type: boolean
              timeout:
                description: "How long one Job may take. Default: `1h`."
                type: string
              varFiles:
                description: Files of variables, relative to `path`. Later files win, and `variablesFrom` wins over all files.
                items:
                  type: string
                nullable: true
                type: array
              variables:
                description: The values of the module's variables. These values take precedence over `variablesFrom`.
                x-kubernetes-preserve-unknown-fields: true
              variablesFrom:
                description: The Secrets and ConfigMaps whose keys are variables. Later entries win.
                items:
                  description: A Secret or a ConfigMap in the same namespace.
                  properties:
                    configMapRef:
                      description: A ConfigMap.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret.
                      properties:
                        name:
                          description: The object's name.
                          type: string
                      required:
                      - name
                      type: object
                  type: object
                nullable: true
                type: array
              workspace:
                description: "OpenTofu's workspace. Default: `default`."
                type: string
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
                description: The revision of the source that the latest run uses.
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
                    description: How many objects the plan creates.
                    format: int64
                    type: integer
                  change:
                    description: How many objects the plan changes.
                    format: int64
                    type: integer
                  id:
                    description: The plan's id, to put in `spec.approval.approvePlan`.
                    type: string
                  impacts:
                    description: The plan's changes that are more than an update, up to 200. The `plan` command shows all changes.
                    items:
                      description: A change that is more than an update.
                      properties:
                        deletes:
                          description: The guarded objects that the change deletes, up to 20.
                          items:
                            description: An object with data, which the operator guards.
                            properties:
                              apiVersion:
                                description: The object's API version.
                                type: string
                              component:
                                description: The component whose release has installed the object, as `namespace/name`.
                                type: string
                              kind:
                                description: The object's kind.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              namespace:
                                description: The object's namespace, which is empty for a cluster-scoped object.
                                type: string
                              uid:
                                description: The object's UID, unless the operator cannot read the object.
                                type: string
                            required:
                            - apiVersion
                            - component
                            - kind
                            - name
                            type: object
                          type: array
                        kind:
                          description: The kind of the release, or `Secret` for a kubeconfig.
                          type: string
                        message:
                          description: The change in words, with its cause.
                          type: string
                        object:
                          description: The release or the Secret, as `namespace/name`.
                          type: string
                        type:
                          description: What the change does to the object.
                          enum:
                          - update
                          - reinstall
                          - move
                          - removal
                          - revocation
                          - deletion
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
                  outputs:
                    description: The outputs that a Module's plan changes, up to 200.
                    items:
                      type: string
                    type: array
                  removals:
                    description: The releases that the plan uninstalls, as `namespace/name`.
                    items:
                      type: string
                    type: array
                  remove:
                    description: How many objects the plan deletes.
                    format: int64
                    type: integer
                required:
                - add
                - change
                - id
                - remove
                type: object
              state:
                description: The OpenTofu state that the operator has on record.
                properties:
                  empty:
                    description: Whether the state is known to have no resources.
                    type: boolean
                  lineage:
                    description: The id that OpenTofu assigned when it created the state.
                    type: string
                  serial:
                    description: A number that grows with each change of the state.
                    format: int64
                    type: integer
                required:
                - lineage
                - serial
                type: object
              stateToAdopt:
                description: |-
                  The value of the annotation `core.platform-mesh.io/adopt-state` that accepts the stored state as it
                  is. The field is set only while the stored state does not match the record.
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
