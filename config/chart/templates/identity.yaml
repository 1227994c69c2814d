{{- if include "vcsync.isEnabled" . }}
{{- $name := include "vcsync.name" . }}
{{- $tenant := include "vcsync.tenant" . }}
{{- $pattern := include "vcsync.pattern" . }}
{{- /* This name does not depend on any value, so that a change to fullnameOverride is noticed too. */}}
{{- $identity := printf "%s-%s-identity" .Release.Name (.Chart.Name | lower | replace "_" "-") }}
{{- $stored := lookup "v1" "ConfigMap" .Release.Namespace $identity }}
{{- $installedName := dig "data" "name" $name $stored }}
{{- /* Versions without the ConfigMap used the release's name. In a parent chart, that name may be another alias's. */}}
{{- if and .Release.IsUpgrade (not $stored) (not (contains "/charts/" .Template.BasePath)) }}
{{- $labels := lookup "v1" "Secret" .Release.Namespace (printf "%s-config" .Release.Name) | dig "metadata" "labels" dict }}
{{- if eq (get $labels "app.kubernetes.io/instance") .Release.Name }}
{{- $installedName = get $labels "vcsync.io/release" | default $name }}
{{- end }}
{{- end }}
{{- if ne $installedName $name }}
{{- fail (printf "fullnameOverride cannot change from %q to %q, since that would replace the tenant's cluster with an empty one; set fullnameOverride=%s" $installedName $name $installedName) }}
{{- end }}
{{- /* Every version of the chart has this Secret. Earlier ones lack the ConfigMap. */}}
{{- $installed := lookup "v1" "Secret" .Release.Namespace (printf "%s-config" $name) | dig "data" "config.yaml" "" | b64dec | fromYaml }}
{{- range $installed.tenants }}
{{- if ne .name $tenant }}
{{- fail (printf "tenant.name cannot change from %q to %q, since the tenant's Pods and volumes on the host belong to the first name; set tenant.name=%s" .name $tenant .name) }}
{{- end }}
{{- $installedPattern := (.hostNamespaces | default dict).pattern | default "" }}
{{- if ne $installedPattern $pattern }}
{{- $change := ternary "be turned on" (ternary "be turned off" "get another pattern" (empty $pattern)) (empty $installedPattern) }}
{{- $remedy := ternary "remove tenant.hostNamespaces" (printf "set tenant.hostNamespaces.pattern=%s" $installedPattern) (empty $installedPattern) }}
{{- fail (printf "tenant.hostNamespaces cannot %s for an installed tenant, since its Pods and volumes cannot move to other host namespaces; %s, or install a new tenant" $change $remedy) }}
{{- end }}
{{- end }}
{{- if .Values.controlPlane.enabled }}
{{- include "vcsync.requireSameEtcdLayout" . }}
{{- end -}}
# A tool that renders the chart with no access to the cluster skips the checks above. The API server then refuses the
# change to this ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $identity | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "vcsync.labels" . | nindent 4 }}
immutable: true
data:
  name: {{ $name | quote }}
  tenant: {{ $tenant | quote }}
  {{- with $pattern }}
  hostNamespaces: {{ quote . }}
  {{- end }}
{{- end }}
