{{- /* With one replica, a budget could only block the draining of a node. */}}
{{- if and (dig "enabled" true (.Values.podDisruptionBudget | default dict)) (gt (int .Values.deployment.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "operator.metadata" (list . dict) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: {{ include "operator.name" . }}
{{- end }}
