{{- if and (include "vcsync.isEnabled" .) .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $tenant := dict "matchLabels" (dict "vcsync.io/tenant" (include "vcsync.tenant" .)) }}
{{- $plane := dict "matchLabels" (include "vcsync.selector" (list . "control-plane") | fromYaml) }}
{{- $syncer := dict "matchLabels" (include "vcsync.selector" (list . "syncer") | fromYaml) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "tenant") | nindent 2 }}
spec:
  podSelector: {{ toJson $tenant }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: {{ toJson $tenant }} }, { podSelector: {{ toJson $plane }} }]
    {{- range $policy.extraIngress }}
    - {{ toJson . }}
    {{- end }}
  egress:
    - to: [{ podSelector: {{ toJson $tenant }} }]
    - to: [{ podSelector: {{ toJson $plane }} }]
      ports: [{ port: 6443 }]
    {{- range $policy.outside }}
    - to: [{ ipBlock: {{ toJson . }} }]
    {{- end }}
    {{- range $policy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
---
# A node's resolver often has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "dns") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ merge (dict "vcsync.io/namespace" "kube-system" "k8s-app" "kube-dns") $tenant.matchLabels | toJson }}
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
{{- if .Values.controlPlane.enabled }}
---
# The tenant can have its API server call any address, by a webhook or a proxy request. So its egress is limited too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "control-plane") | nindent 2 }}
spec:
  podSelector: {{ toJson $plane }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 6443 }]
  egress:
    - to: [{ podSelector: {{ toJson $tenant }} }]
    - to: [{ podSelector: {{ toJson $syncer }} }]
      ports: [{ port: 10250 }]
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- if include "vcsync.isOpenShift" . }}
    # OpenShift's DNS Pods listen on this port.
    - ports: [{ port: 5353, protocol: UDP }, { port: 5353, protocol: TCP }]
    {{- end }}
    {{- range $policy.outside }}
    - to: [{ ipBlock: {{ toJson . }} }]
    {{- end }}
    {{- range $policy.extraEgress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "syncer") | nindent 2 }}
spec:
  podSelector: {{ toJson $syncer }}
  policyTypes: [Ingress]
  ingress:
    - from: [{ podSelector: {{ toJson $plane }} }]
      ports: [{ port: 10250 }]
    - ports: [{ port: 8080 }]
{{- end }}
{{- end }}
