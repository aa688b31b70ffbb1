# Staging follows OCM, and updates go ahead at once.
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  exposure: {baseDomain: staging.example.com, port: 443}
