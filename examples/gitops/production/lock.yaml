# promote.sh replaces this file, and then adds the digests.
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  pins:
    database-chart: {ociRepository: registry.example.com/platform/database, version: 1.0.0}
    storefront-chart: {ociRepository: registry.example.com/platform/storefront, version: 1.0.0}
    storefront-image: {registry: registry.example.com, repository: platform/storefront-image, version: 1.0.0}
