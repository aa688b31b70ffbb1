apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: infra, namespace: infra}
spec:
  url: https://git.example.com/infra
  ref: {branch: main}
  interval: 1m
---
apiVersion: core.platform-mesh.io/v1alpha1
kind: Module
metadata: {name: database, namespace: infra}
spec:
  sourceRef: {kind: GitRepository, name: infra}
  path: ./database
  variables: {size: 20}
  stateBackend: Kubernetes
  serviceAccountName: provisioner
  approval: {mode: Manual}
