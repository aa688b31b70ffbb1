apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: example.providers.providers.platform-mesh.io
spec:
  group: providers.platform-mesh.io
  names: {kind: Provider, listKind: ProviderList, plural: providers, singular: provider}
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apis.kcp.io/v1alpha2
kind: APIExport
metadata:
  name: providers.platform-mesh.io
spec:
  resources:
    - group: providers.platform-mesh.io
      name: providers
      schema: example.providers.providers.platform-mesh.io
      storage: {crd: {}}
  # The operator writes each Provider's kubeconfig through these.
  permissionClaims:
    - {resource: namespaces, verbs: ["*"]}
    - {resource: secrets, verbs: ["*"]}
