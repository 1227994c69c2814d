{{- if .Values.quota.enabled }}
{{- with .Values.quota.compute }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "vcsync.metadata" (list $ "compute") | nindent 2 }}
spec:
  hard: {{ toJson . }}
  {{- with $.Values.priorityClassName }}
  # So that a tenant who fills the quota cannot keep the control plane from starting.
  scopeSelector:
    matchExpressions: [{ scopeName: PriorityClass, operator: NotIn, values: [{{ quote . }}] }]
  {{- end }}
{{- end }}
{{- with .Values.quota.objects }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "vcsync.metadata" (list $ "objects") | nindent 2 }}
spec:
  hard: {{ toJson . }}
{{- end }}
{{- end }}
{{- if .Values.limitRange.enabled }}
---
apiVersion: v1
kind: LimitRange
metadata: {{- include "vcsync.metadata" (list . "limits") | nindent 2 }}
spec:
  limits: [{{ merge (dict "type" "Container") .Values.limitRange.container | toJson }}]
{{- end }}
