{{/* The DNS names of the Ingress and the TLSRoute that are enabled, as a JSON list. */}}
{{- define "vcsync.routedHosts" -}}
{{- $hosts := list }}
{{- range $key := list "ingress" "tlsRoute" }}
{{- $route := get $.Values.controlPlane $key | default dict }}
{{- if $route.enabled }}
{{- if not $.Values.controlPlane.enabled }}
{{- fail (printf "controlPlane.%s needs the chart's control plane; turn it off, or set controlPlane.enabled=true" $key) }}
{{- end }}
{{- if or (not $route.host) (regexMatch "^[0-9.]+$" $route.host) }}
{{- fail (printf "controlPlane.%s.host must be a DNS name such as team-a.example.com, because the controller routes by the TLS server name" $key) }}
{{- end }}
{{- $hosts = append $hosts $route.host }}
{{- end }}
{{- end }}
{{- uniq $hosts | toJson }}
{{- end }}

{{/* The URL at which users reach the API server. Empty if the values give none. */}}
{{- define "vcsync.url" -}}
{{- with .Values.controlPlane.url }}{{ . }}
{{- else }}{{ with include "vcsync.routedHosts" . | fromJsonArray }}https://{{ first . }}{{ end }}
{{- end }}
{{- end }}
