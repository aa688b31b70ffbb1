# The binding comes first here, and the operator still applies it after its export.
apiVersion: apis.kcp.io/v1alpha2
kind: APIBinding
metadata:
  name: core.platform-mesh.io
spec:
  reference:
    export: {name: core.platform-mesh.io}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: core.platform-mesh.io
spec:
  resources:
    - group: core.platform-mesh.io
      name: identityproviderconfigurations
      schema: example.identityproviderconfigurations.core.platform-mesh.io
      storage: {crd: {}}
    - group: ui.platform-mesh.io
      name: contentconfigurations
      schema: example.contentconfigurations.ui.platform-mesh.io
      storage: {crd: {}}
  permissionClaims:
    - group: tenancy.kcp.io
      resource: workspaces
      identityHash: {{ .apiExportRootTenancyKcpIoIdentityHash }}
      verbs: [get, list, watch]
