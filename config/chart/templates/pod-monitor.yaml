{{- $monitor := .Values.podMonitor | default dict }}
{{- if and (include "vcsync.isEnabled" .) $monitor.enabled }}
{{- $metadata := include "vcsync.metadata" (list . "syncer") | fromYaml }}
{{- $_ := merge $metadata.labels (include "vcsync.textMap" $monitor.labels | fromJson) -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "vcsync.selector" (list . "syncer") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
