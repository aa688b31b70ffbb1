{{- /* With these, the Go chart installs objects that this one lacks. An upgrade would delete them. */}}
{{- $values := .Values | toYaml | fromYaml }}
{{- $switches := dict
  "ocm.enabled" (dig "ocm" "enabled" false $values)
  "installation.enabled" (dig "installation" "enabled" false $values)
  "certificates.selfSigned.enabled" (dig "certificates" "selfSigned" "enabled" false $values) }}
{{- range $name, $isOn := $switches }}
{{- if $isOn }}
{{- fail (printf "%s is not supported: this chart installs only the operator, so an upgrade would delete what that value installed. Annotate those objects with helm.sh/resource-policy=keep, then remove the value. The Go chart may also have set --kcp-front-proxy-port and --kcp-url for it: copy those from the running Deployment to extraArgs." $name) }}
{{- end }}
{{- end }}
{{- if and (gt (int .Values.deployment.replicas) 1) (not .Values.operator.leaderElect) }}
{{- fail "deployment.replicas above 1 needs operator.leaderElect" }}
{{- end }}
{{- if and .Values.approvalPolicy.enabled .Values.remoteRuntime.enabled }}
{{- fail "approvalPolicy.enabled would install the policy here, and the PlatformMeshes are on the runtime cluster. See docs/audit.md for how to install it there." }}
{{- end }}
