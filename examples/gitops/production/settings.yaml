# Every change to production waits for its plan to be approved.
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  exposure: {baseDomain: example.com, port: 443}
  approval:
    mode: Manual
  values:
    storefront:
      values:
        replicas: 3
