# A small platform with all three kinds of source. `cargo local-setup` applies this file.
apiVersion: v1
kind: Namespace
metadata:
  name: platform-mesh-system
---
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: example
  namespace: platform-mesh-system
spec:
  exposure:
    baseDomain: mesh.example.com
    port: 443
  values:
    storefront:
      values:
        replicas: 2
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: example-profile
  namespace: platform-mesh-system
data:
  profile.yaml: |
    infra:
      certManager:
        enabled: true
        name: cert-manager
        interval: 10m
        targetNamespace: cert-manager
        ocmResourceName: chart
    components:
      services:
        # A chart from a Helm repository.
        database:
          enabled: true
          helmRepo: true
          chart: postgresql
          values:
            storage: 20Gi
        # A chart from an OCI registry, with an image whose tag OCM supplies.
        storefront:
          enabled: true
          dependsOn:
          - name: database
          - name: cert-manager
          imageResources:
          - annotations: {artifact: image, repo: oci}
          values:
            replicas: 1
            url: "{{ .protocol }}://shop.{{ .baseDomainPort }}"
        # A chart from a git repository.
        runbooks:
          enabled: true
          gitRepo: true
          path: ./chart
