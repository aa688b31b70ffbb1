apiVersion: providers.platform-mesh.io/v1alpha1
kind: ManagedProvider
metadata:
  name: shop
  namespace: platform-mesh-system
  finalizers: [example.com/held]
spec:
  platformMeshRef: {name: platform-mesh}
  provider: {name: shop, path: "root:providers"}
  cleanupOnDelete: true
  runtimeDeployments:
    - flux: {registry: registry.example.com, chart: shop, version: 1.0.0, values: {replicas: 2}}
    - ocm: {registry: registry.example.com, component: example.com/shop, version: 1.0.0, referencePath: [{name: ui}]}
