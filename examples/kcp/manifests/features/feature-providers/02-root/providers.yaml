apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata:
  name: providers
spec:
  defaultAPIBindings:
    - {export: tenancy.kcp.io, path: root}
---
# The type of each Provider's workspace.
apiVersion: tenancy.kcp.io/v1alpha1
kind: WorkspaceType
metadata:
  name: provider
spec:
  defaultAPIBindings:
    - {export: providers.platform-mesh.io, path: "root:platform-mesh-system"}
---
apiVersion: tenancy.kcp.io/v1alpha1
kind: Workspace
metadata:
  name: providers
spec:
  type: {name: providers, path: root}
