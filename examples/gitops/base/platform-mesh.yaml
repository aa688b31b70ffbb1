apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  profileConfigMap:
    name: shop-profile
  pinChartDigests: true
