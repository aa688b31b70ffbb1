{{- with (.Values.modules).networkPolicy }}
{{- if and .enabled $.Values.modules.enabled }}
{{- $namespaces := .namespaces | default (include "operator.trustedNamespaces" $ | splitList ",") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "operator.name" $ }}-{{ $.Release.Namespace }}-runners
  namespace: {{ .fluxNamespace | default "flux-system" | quote }}
spec:
  podSelector:
    matchLabels: {app: source-controller}
  policyTypes: [Ingress]
  ingress:
    # Without this rule, a Flux that has no policies of its own would lose its artifacts.
    - from:
        - podSelector: {}
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: module-runner}
          {{- if has "*" $namespaces }}
          namespaceSelector: {}
          {{- else }}
          namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $namespaces }}}
          {{- end }}
      ports:
        - {protocol: TCP, port: 9090}
{{- end }}
{{- end }}
