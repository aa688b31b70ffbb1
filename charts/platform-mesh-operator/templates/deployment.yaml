{{- $v := .Values }}
{{- $volumes := $v.extraVolumes | default list }}
{{- $mounts := $v.extraVolumeMounts | default list }}
{{- /* Mounted as folders, because the kubelet never updates a file that is mounted by subPath. */}}
{{- range $folder, $remote := dict "platformmesh" $v.remoteRuntime "infra" $v.remoteInfra }}
{{- if $remote.enabled }}
{{- $name := printf "external-%s-deployment" $folder }}
{{- $items := list (dict "key" $remote.secretKey "path" "kubeconfig") }}
{{- $volumes = append $volumes (dict "name" $name "secret" (dict "secretName" $remote.secretName "items" $items)) }}
{{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/" $folder) "readOnly" true) }}
{{- end }}
{{- end }}
{{- with $v.kcpManifests.volume }}
{{- $volumes = append $volumes (merge (dict "name" "kcp-manifests") .) }}
{{- $mounts = append $mounts (dict "name" "kcp-manifests" "mountPath" "/operator/manifests" "subPath" $v.kcpManifests.subPath "readOnly" true) }}
{{- end }}
{{- $annotations := merge (dict) $v.deployment.template.annotations }}
{{- if $v.istio.enabled }}
{{- $_ := set $annotations "sidecar.istio.io/inject" "true" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "operator.metadata" (list . dict) | nindent 2 }}
spec:
  replicas: {{ $v.deployment.replicas }}
  revisionHistoryLimit: 3
  selector:
    matchLabels:
      app: {{ include "operator.name" . }}
  strategy:
    type: RollingUpdate
    # Without an election, the old Pod must go before the new one writes.
    rollingUpdate:
      maxSurge: {{ ternary 1 0 $v.operator.leaderElect }}
      maxUnavailable: {{ ternary 0 1 $v.operator.leaderElect }}
  template:
    metadata:
      labels:
        {{- merge (include "operator.labels" . | fromYaml) $v.deployment.template.labels (dict "control-plane" "controller-manager") | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "operator.name" . }}
      automountServiceAccountToken: true
      terminationGracePeriodSeconds: {{ $v.deployment.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: {{ include "operator.name" . }}
          image: {{ include "operator.image" . | quote }}
          imagePullPolicy: {{ $v.imagePullPolicy }}
          args:
            {{- include "operator.args" . | nindent 12 }}
          ports:
            - name: metrics
              containerPort: {{ $v.metrics.port }}
              protocol: TCP
            - name: health-port
              containerPort: {{ $v.health.port }}
              protocol: TCP
          startupProbe:
            httpGet: {path: /readyz, port: health-port}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: health-port}
          livenessProbe:
            httpGet: {path: /healthz, port: health-port}
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- range $field, $value := dict "env" $v.extraEnvs "resources" $v.deployment.resources "volumeMounts" $mounts }}
          {{- with $value }}
          {{- dict $field . | toYaml | nindent 10 }}
          {{- end }}
          {{- end }}
      {{- with $v.imagePullSecret }}
      imagePullSecrets:
        - name: {{ quote . }}
      {{- end }}
      {{- with include "operator.hostAliases" . }}
      hostAliases:
        {{- nindent 8 . }}
      {{- end }}
      {{- range $field, $value := dict "volumes" $volumes "nodeSelector" $v.nodeSelector "tolerations" $v.tolerations "affinity" $v.affinity "priorityClassName" $v.priorityClassName }}
      {{- with $value }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
