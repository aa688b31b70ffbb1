# Makes kustomize put the generated ConfigMap's name into the PlatformMesh.
nameReference:
- kind: ConfigMap
  fieldSpecs:
  - kind: PlatformMesh
    path: spec/profileConfigMap/name
