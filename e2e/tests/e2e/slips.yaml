apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
spec:
  suspend: true
  suspend: false
  pins:
    api: {version: 1.2.3}
  values:
    apj: {values: {replicas: 2}}
    web: {replicas: 2}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-profile
data:
  profile.yaml: |
    components:
      overlay:
        HelmRelease: {metadata: {labels: {team: shop}}, spec: {valueFrom: []}}
      service: {}
      services:
        web: {enabled: false}
        web: {enabled: true, values: {url: "{{ .baseDomian }}"}}
        cache: {enabeld: true}
        database:
          enabled: true
          imageResources:
          - annotations: {artifact: image, repo: oci, for: databse}
        api:
          enabled: true
          dependsOn: [{name: databse}]
          valuesFrom: [{kind: Secret, name: api}]
          serviceAccountName: api
          version: 1.2.3
          upgrade: {crds: CreateReplace}
          overlay:
            HelmRelease: {spec: {interval: 5m}}
            GitRepository: {spec: {interval: 5m}}
          imageResources:
          - annotations: {artifact: image, repo: oci}
          values:
            image: {tag: hot-fix}
