apiVersion: ui.platform-mesh.io/v1alpha1
kind: ContentConfiguration
metadata:
  name: tour
spec:
  remoteConfiguration:
    contentType: json
    url: {{ .protocol }}://{{ .baseDomainPort }}/pages/tour.json
