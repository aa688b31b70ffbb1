apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../base
patches:
- {path: settings.yaml, target: {kind: PlatformMesh}}
- {path: lock.yaml, target: {kind: PlatformMesh}}
- {path: approval.yaml, target: {kind: PlatformMesh}}
