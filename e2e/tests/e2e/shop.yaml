apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: shop
  namespace: default
spec:
  exposure:
    baseDomain: shop.example.com
    port: 443
  values:
    api:
      values:
        replicas: 2
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-profile
  namespace: default
data:
  profile.yaml: |
    components:
      ocm:
        repo: {name: shop}
        component: {name: shop}
      services:
        database:
          enabled: true
          helmRepo: true
          values:
            auth:
              password: hunter2
              user: shop
        api:
          enabled: true
          dependsOn: [{name: database}]
          imageResources:
            - annotations: {artifact: image, repo: oci, for: api}
          values:
            logLevel: info
            replicas: 1
        web:
          enabled: true
          dependsOn: [{name: api}]
          values:
            host: "www.{{ .baseDomain }}"
