apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: platform-mesh-system
resources:
- ocm.yaml
- platform-mesh.yaml
# The ConfigMap's name gets a hash of its content. So a commit that changes both the profile and the
# PlatformMesh reaches the operator as one edit.
configMapGenerator:
- name: shop-profile
  files:
  - profile.yaml
configurations:
- name-reference.yaml
