apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: example.identityproviderconfigurations.core.platform-mesh.io
spec:
  group: core.platform-mesh.io
  names:
    kind: IdentityProviderConfiguration
    listKind: IdentityProviderConfigurationList
    plural: identityproviderconfigurations
    singular: identityproviderconfiguration
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apis.kcp.io/v1alpha1
kind: APIResourceSchema
metadata:
  name: example.contentconfigurations.ui.platform-mesh.io
spec:
  group: ui.platform-mesh.io
  names:
    kind: ContentConfiguration
    listKind: ContentConfigurationList
    plural: contentconfigurations
    singular: contentconfiguration
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
