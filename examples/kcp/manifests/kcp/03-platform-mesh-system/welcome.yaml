apiVersion: core.platform-mesh.io/v1alpha1
kind: IdentityProviderConfiguration
metadata:
  name: welcome
spec:
  registrationAllowed: {{ .registrationAllowed }}
  clients:
    - clientName: portal
      redirectUris: ["{{ .protocol }}://{{ .baseDomainPort }}/signed-in"]
