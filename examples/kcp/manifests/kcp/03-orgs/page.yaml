apiVersion: ui.platform-mesh.io/v1alpha1
kind: ContentConfiguration
metadata:
  name: organizations
spec:
  remoteConfiguration:
    contentType: json
    url: {{ .protocol }}://{{ .baseDomainPort }}/pages/organizations.json
