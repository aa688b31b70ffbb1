# The workflow writes the last line.
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  approval:
    approvePlan: ""
