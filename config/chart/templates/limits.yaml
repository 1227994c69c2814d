{{- if and (include "vcsync.isEnabled" .) .Values.quota.enabled }}
{{- with .Values.quota.compute }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "vcsync.metadata" (list $ "compute") | nindent 2 }}
spec:
  hard: {{ toJson . }}
  {{- with include "vcsync.text" $.Values.priorityClassName }}
  # So that a tenant who fills the quota cannot keep the control plane from starting.
  scopeSelector:
    matchExpressions: [{ scopeName: PriorityClass, operator: NotIn, values: [{{ quote . }}] }]
  {{- end }}
{{- end }}
{{- with deepCopy (.Values.quota.objects | default dict) }}
{{- /* The API's own Service comes on top of what the tenant may have. */}}
{{- $hard := . }}
{{- $shares := dict "NodePort" (list "services.nodeports") "LoadBalancer" (list "services.nodeports" "services.loadbalancers") }}
{{- range get $shares $.Values.controlPlane.service.type | default list }}
{{- if and $.Values.controlPlane.enabled (hasKey $hard .) }}{{ $_ := set $hard . (add1 (get $hard .)) }}{{ end }}
{{- end }}
---
apiVersion: v1
kind: ResourceQuota
metadata: {{- include "vcsync.metadata" (list $ "objects") | nindent 2 }}
spec:
  hard: {{ toJson . }}
{{- end }}
{{- end }}
{{- if and (include "vcsync.isEnabled" .) .Values.limitRange.enabled }}
---
apiVersion: v1
kind: LimitRange
metadata: {{- include "vcsync.metadata" (list . "limits") | nindent 2 }}
spec:
  limits: [{{ merge (dict "type" "Container") .Values.limitRange.container | toJson }}]
{{- end }}
