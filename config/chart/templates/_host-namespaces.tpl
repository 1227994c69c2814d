{{/* Empty unless each of the tenant's namespaces has its own host namespace. */}}
{{- define "vcsync.pattern" -}}
{{ (.Values.tenant.hostNamespaces | default dict).pattern | default "" }}
{{- end }}

{{/* Takes (list $ COMPONENT). The ClusterRole that the component binds to itself in each of those namespaces. */}}
{{- define "vcsync.namespaceRole" -}}
{{- $ := first . -}}
vcsync:{{ $.Release.Namespace }}:{{ include "vcsync.tenant" $ }}:{{ ternary "namespace" (last .) (eq (last .) "syncer") }}
{{- end }}

{{/* tenant.hostNamespaces as JSON, with the chart's quotas, LimitRange and NetworkPolicies added. */}}
{{- define "vcsync.hostNamespaces" -}}
{{- $added := dict "resourceQuotas" dict "limitRanges" dict "networkPolicies" dict }}
{{- if .Values.quota.enabled }}
{{- range $name, $hard := pick .Values.quota "compute" "objects" }}
{{- if $hard }}{{ $_ := set $added.resourceQuotas $name (dict "hard" $hard) }}{{ end }}
{{- end }}
{{- end }}
{{- if .Values.limitRange.enabled }}
{{- $_ := set $added.limitRanges "limits" (dict "limits" (list (merge (dict "type" "Container") .Values.limitRange.container))) }}
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- range include "vcsync.tenantPolicies" . | fromYamlArray }}{{ $_ := set $added.networkPolicies .name .spec }}{{ end }}
{{- $_ := set $added.networkPolicies "snapshot" (include "vcsync.snapshotPolicy" . | fromYaml) }}
{{- end }}
{{- $config := deepCopy .Values.tenant.hostNamespaces }}
{{- range $key, $specs := $added }}
{{- range $name, $spec := $specs }}
{{- $all := get $config $key | default dict }}
{{- if hasKey $all $name }}
{{- fail (printf "tenant.hostNamespaces.%s.%s is set by the chart; give yours another name" $key $name) }}
{{- end }}
{{- $_ := set $config $key (set $all $name $spec) }}
{{- end }}
{{- end }}
{{- toJson $config }}
{{- end }}
