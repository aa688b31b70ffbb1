# A small platform with all three kinds of source. `cargo local-setup` applies this file.
apiVersion: v1
kind: Namespace
metadata:
  name: platform-mesh-system
---
# Flux does not create a release's targetNamespace.
apiVersion: v1
kind: Namespace
metadata:
  name: cert-manager
---
# The registry that holds the platform's OCM component.
apiVersion: delivery.ocm.software/v1alpha1
kind: Repository
metadata:
  name: platform-mesh
  namespace: platform-mesh-system
spec:
  repositorySpec:
    type: OCIRegistry
    baseUrl: registry.example.com
  interval: 10m
---
# The platform's version. It decides the version of every chart and image.
apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata:
  name: platform-mesh
  namespace: platform-mesh-system
spec:
  repositoryRef:
    name: platform-mesh
  component: example.com/platform
  semver: 1.0.0
  downgradePolicy: Allow
  interval: 10m
---
apiVersion: core.platform-mesh.io/v1alpha1
kind: PlatformMesh
metadata:
  name: example
  namespace: platform-mesh-system
spec:
  pinChartDigests: true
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
