{{- /* The metric of the leader has the name of the Lease. */}}
{{- define "operator.monitoringFile" }}
{{- $root := first . }}
{{- $root.Files.Get (print "files/" (last .)) | replace "81924e50.platform-mesh.org" (include "operator.lease" $root) }}
{{- end }}

{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "operator.metadata" (list $ .labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app: {{ include "operator.name" $ }}
  endpoints:
    - port: metrics
      interval: {{ quote .interval }}
      {{- if $.Values.metrics.secure }}
      scheme: https
      # The certificate is made anew at every start, so there is nothing to verify it against.
      tlsConfig:
        insecureSkipVerify: true
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $rules := include "operator.monitoringFile" (list $ "alerts.yaml") | fromYaml }}
{{- $manual := trimSuffix "/" .manualUrl }}
{{- range $rule := (first $rules.groups).rules }}
{{- $_ := set $rule.annotations "runbook_url" (print $manual (trimPrefix "docs" $rule.annotations.runbook_url)) }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "operator.metadata" (list $ .labels) | nindent 2 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "operator.metadata" (list $ .labels) | nindent 2 }}
data:
  platform-mesh-operator.json: |
    {{- include "operator.monitoringFile" (list $ "dashboard.json") | nindent 4 }}
{{- end }}
{{- end }}
