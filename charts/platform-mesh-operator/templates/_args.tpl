{{- define "operator.args" -}}
{{- $v := .Values -}}
- operator
- --leader-elect={{ $v.operator.leaderElect }}
- --max-concurrent-reconciles={{ $v.operator.maxConcurrentReconciles }}
- --shutdown-timeout={{ $v.operator.shutdownTimeout }}
- --health-probe-bind-address=:{{ $v.health.port }}
- --metrics-bind-address=:{{ $v.metrics.port }}
- --metrics-secure={{ $v.metrics.secure }}
- --enable-http2={{ $v.enableHttp2 }}
- --log-level={{ $v.log.level }}
- --no-json={{ $v.log.noJson }}
- {{ print "--region=" $v.region | quote }}
- {{ print "--environment=" $v.environment | quote }}
- {{ print "--image-name=" (include "operator.imageName" .) | quote }}
- {{ print "--image-tag=" (include "operator.imageTag" .) | quote }}
- --subroutines-deployment-enable-istio={{ $v.istio.enabled }}
- --idp-registration-allowed={{ $v.idp.registrationAllowed }}
{{- with ($v.jwt).userIdClaim }}
- {{ print "--user-claim=" . | quote }}
{{- end }}
- {{ print "--kcp-namespace=" (include "operator.kcpNamespace" .) | quote }}
{{- with $v.operator.leaderElectionId }}
- {{ print "--leader-election-id=" . | quote }}
{{- end }}
{{- with $v.watchNamespaces }}
- {{ print "--watch-namespaces=" (join "," .) | quote }}
{{- end }}
- {{ print "--trusted-namespaces=" (include "operator.trustedNamespaces" .) | quote }}
- {{ print "--tenant-service-account=" (($v.tenancy).serviceAccount | default "default") | quote }}
{{- if $v.approvalPolicy.enabled }}
- --approval-policy-installed=true
{{- end }}
{{- if ($v.modules).enabled }}
- --modules-enabled=true
- {{ print "--module-runner-image=" (include "operator.runnerImage" .) | quote }}
- {{ print "--module-runner-resources=" (include "operator.runnerResources" .) | quote }}
- --module-max-runs={{ $v.modules.maxRuns | default 10 | int }}
{{- end }}
{{- if $v.tracing.enabled }}
- --tracing-enabled=true
- --tracing-config-service-name={{ include "operator.name" . }}.{{ .Release.Namespace }}
- {{ print "--tracing-config-service-version=" (include "operator.imageTag" .) | quote }}
- {{ print "--tracing-config-collector-endpoint=" $v.tracing.collector.endpoint | quote }}
{{- end }}
{{- if $v.remoteRuntime.enabled }}
- --remote-runtime-kubeconfig=/etc/platformmesh/kubeconfig
- {{ print "--remote-runtime-infra-secret-name=" $v.remoteRuntime.infra.secretName | quote }}
- {{ print "--remote-runtime-infra-secret-key=" $v.remoteRuntime.infra.secretKey | quote }}
{{- end }}
{{- if $v.remoteInfra.enabled }}
- --remote-infra-kubeconfig=/etc/infra/kubeconfig
{{- end }}
{{- range $v.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
