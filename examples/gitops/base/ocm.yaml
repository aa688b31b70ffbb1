apiVersion: delivery.ocm.software/v1alpha1
kind: Repository
metadata:
  name: platform-mesh
spec:
  repositorySpec:
    type: OCIRegistry
    baseUrl: registry.example.com
  ocmConfig:
  - {apiVersion: v1, kind: Secret, name: registry-login, policy: Propagate}
  interval: 10m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata:
  name: platform-mesh
spec:
  repositoryRef:
    name: platform-mesh
  component: example.com/shop
  semver: 1.0.0
  downgradePolicy: Allow
  interval: 10m
