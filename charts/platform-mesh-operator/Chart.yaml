apiVersion: v2
name: platform-mesh-operator
description: Delivers a Platform Mesh through Flux or Argo CD, and sets up kcp for it
type: application
version: 0.2.0
appVersion: 0.2.0
