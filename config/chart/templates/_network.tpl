{{/* What the tenant's Pods may do on the network. The chart's policies and the syncer's config are both made from it. */}}
{{- define "vcsync.networkRules" -}}
{{- $policy := .Values.networkPolicy }}
{{- $tenant := dict "matchLabels" (dict "vcsync.io/tenant" (include "vcsync.tenant" .)) }}
{{- $plane := dict "matchLabels" (include "vcsync.selector" (list . "control-plane") | fromYaml) -}}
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
dns:
  podSelector:
    matchLabels: {{ merge (dict "vcsync.io/namespace" "kube-system" "k8s-app" "kube-dns") $tenant.matchLabels | toJson }}
  ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
apiServer: { podSelector: {{ toJson $plane }}, port: 6443 }
{{- end }}

{{/* Not empty if `tenant.toHost` has NetworkPolicies, in any spelling that kubectl accepts. */}}
{{- define "vcsync.mirrorsNetworkPolicies" -}}
{{- range $spelling, $options := .Values.tenant.toHost | default dict }}
{{- if and (regexMatch "^(networkpolicies|networkpolicy|netpol)([.]|$)" (lower $spelling)) (ne (toJson $options) "false") }}true{{ end }}
{{- end }}
{{- end }}
