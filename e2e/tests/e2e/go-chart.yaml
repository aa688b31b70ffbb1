# What an upgrade meets in a release of the Go operator's chart: names, selector and port names.
apiVersion: v1
kind: ServiceAccount
metadata: {name: platform-mesh-operator}
{{- range $role := list "Role" "ClusterRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata: {name: platform-mesh-operator}
rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata: {name: platform-mesh-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: platform-mesh-operator}
subjects: [{kind: ServiceAccount, name: platform-mesh-operator, namespace: {{ $.Release.Namespace }}}]
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: platform-mesh-operator}
spec:
  selector:
    matchLabels: {app: platform-mesh-operator}
  strategy:
    rollingUpdate: {maxSurge: 5, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: platform-mesh-operator, control-plane: controller-manager}
    spec:
      serviceAccountName: platform-mesh-operator
      containers:
        - name: platform-mesh-operator
          image: registry.example.com/go-operator:v0.85.0
          args: [operator, --leader-elect]
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: health-port, containerPort: 8090}
          livenessProbe:
            httpGet: {path: /healthz, port: 8090}
