apiVersion: ui.platform-mesh.io/v1alpha1
kind: ContentConfiguration
metadata:
  name: home
spec:
  remoteConfiguration:
    contentType: json
    url: {{ .protocol }}://{{ .baseDomainPort }}/pages/home.json
