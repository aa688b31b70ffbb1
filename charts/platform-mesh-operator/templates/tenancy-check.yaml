{{- /* Refuses to make a tenant of what runs with the operator's rights, unless the admin has said who is trusted. */}}
{{- $isChosen := (.Values.tenancy).trustedNamespaces }}
{{- range .Values.extraArgs }}
{{- if hasPrefix "--trusted-namespaces" . }}{{ $isChosen = true }}{{ end }}
{{- end }}
{{- if not $isChosen }}
{{- $trusted := include "operator.trustedNamespaces" . | splitList "," }}
{{- $remedy := "Set tenancy.trustedNamespaces to the namespaces that you trust, or to {*} to trust all. See docs/security.md." }}

{{- /* An operator that is not given the flag is an earlier one, which trusts all. */}}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "operator.name" .) }}
{{- $before := list "*" }}
{{- range dig "spec" "template" "spec" "containers" list $running }}
{{- range .args | default list | join "\n" | replace "--trusted-namespaces\n" "--trusted-namespaces=" | splitList "\n" }}
{{- if hasPrefix "--trusted-namespaces=" . }}{{ $before = trimPrefix "--trusted-namespaces=" . | splitList "," }}{{ end }}
{{- end }}
{{- end }}

{{- $couldLoseTrust := false }}
{{- range $before }}
{{- if not (has . $trusted) }}{{ $couldLoseTrust = true }}{{ end }}
{{- end }}
{{- if and $couldLoseTrust $running .Values.remoteRuntime.enabled }}
{{- fail (print "From now on only " (join " and " $trusted) " would be trusted, and this chart cannot see the PlatformMeshes on the runtime cluster. " $remedy) }}
{{- end }}

{{- $kinds := dict
  "PlatformMesh" "core.platform-mesh.io/v1alpha1"
  "Module" "core.platform-mesh.io/v1alpha1"
  "ManagedProvider" "providers.platform-mesh.io/v1alpha1"
  "Resource" "delivery.ocm.software/v1alpha1" }}
{{- $losing := list }}
{{- range $kind, $version := $kinds }}
{{- if and $couldLoseTrust ($.Capabilities.APIVersions.Has (print $version "/" $kind)) }}
{{- range $.Values.watchNamespaces | default (list "") }}
{{- range $object := (lookup $version $kind . "").items }}
{{- $namespace := $object.metadata.namespace }}
{{- /* A Resource without this setting is not the operator's business. */}}
{{- $counts := or (ne $kind "Resource") (dig "metadata" "annotations" "artifact" "" $object) (dig "metadata" "labels" "artifact" "" $object) }}
{{- if and $counts (not (has $namespace $trusted)) (or (has "*" $before) (has $namespace $before)) }}
{{- $losing = append $losing (printf "%s %s/%s" $kind $namespace $object.metadata.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- with $losing }}
{{- fail (print "From now on only " (join " and " $trusted) " would be trusted, so these would be confined to their namespaces: " (chunk 5 . | first | join ", ") (ternary " and more. " ". " (gt (len .) 5)) $remedy) }}
{{- end }}
{{- end }}
