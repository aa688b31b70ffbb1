# Holds the Providers of ManagedProviders.
apiVersion: tenancy.kcp.io/v1alpha1
kind: Workspace
metadata:
  name: system
spec:
  type: {name: provider, path: root}
