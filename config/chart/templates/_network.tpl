{{/* What the tenant's Pods may do on the network. The chart's policies and the syncer's config are both made from it. */}}
{{- define "vcsync.networkRules" -}}
{{- $policy := .Values.networkPolicy }}
{{- $tenant := dict "matchLabels" (dict "vcsync.io/tenant" (include "vcsync.tenant" .)) }}
{{- $plane := dict "matchLabels" (include "vcsync.selector" (list . "control-plane") | fromYaml) }}
{{- $tenantPeer := include "vcsync.tenantPeer" . | fromJson -}}
ingress:
  - {{ include "vcsync.releaseRule" (list . (dict "from" (list $tenantPeer (dict "podSelector" $plane)))) }}
  {{- range $policy.extraIngress }}
  - {{ include "vcsync.releaseRule" (list $ .) }}
  {{- end }}
egress:
  - to: [{{ toJson $tenantPeer }}]
  - {{ include "vcsync.releaseRule" (list . (dict "to" (list (dict "podSelector" $plane)) "ports" (list (dict "port" 6443)))) }}
  {{- range $policy.outside }}
  - to: [{ ipBlock: {{ toJson . }} }]
  {{- end }}
  {{- range include "vcsync.importedServiceRules" . | fromYamlArray }}
  - {{ toJson . }}
  {{- end }}
  {{- range $policy.extraEgress }}
  - {{ include "vcsync.releaseRule" (list $ .) }}
  {{- end }}
dns:
  podSelector:
    matchLabels: {{ merge (dict "vcsync.io/namespace" "kube-system" "k8s-app" "kube-dns") $tenant.matchLabels | toJson }}
  ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
apiServer: { podSelector: {{ toJson $plane }}, port: 6443 }
{{- end }}

{{/* The peer for the tenant's Pods, in all of its host namespaces. Returns JSON. */}}
{{- define "vcsync.tenantPeer" -}}
{{- $tenant := include "vcsync.tenant" . }}
{{- $peer := dict "podSelector" (dict "matchLabels" (dict "vcsync.io/tenant" $tenant)) }}
{{- if include "vcsync.pattern" . }}
{{- $_ := set $peer "namespaceSelector" (dict "matchLabels" (dict "vcsync.io/tenant" $tenant "vcsync.io/host-namespace" .Release.Namespace)) }}
{{- end }}
{{- toJson $peer }}
{{- end }}

{{/*
Takes (list $ RULE). A peer with only a podSelector means Pods in the release's namespace. With tenant.hostNamespaces
the policy is in another namespace, so the peer has to say that. Returns JSON.
*/}}
{{- define "vcsync.releaseRule" -}}
{{- $ := first . }}
{{- $rule := deepCopy (last .) }}
{{- if include "vcsync.pattern" $ }}
{{- range concat ($rule.from | default list) ($rule.to | default list) }}
{{- if and (kindIs "map" .podSelector) (not (kindIs "map" .namespaceSelector)) }}
{{- $_ := set . "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" $.Release.Namespace)) }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $rule }}
{{- end }}

{{/* The NetworkPolicies that select the tenant's Pods, as a YAML list of { name, spec }. */}}
{{- define "vcsync.tenantPolicies" -}}
{{- $tenant := dict "matchLabels" (dict "vcsync.io/tenant" (include "vcsync.tenant" .)) }}
{{- $rules := include "vcsync.networkRules" . | fromYaml }}
{{- $dns := $rules.dns.podSelector }}
{{- $isMirrored := include "vcsync.mirrorsNetworkPolicies" . }}
{{- if $isMirrored }}
{{- /*
The syncer labels each Pod that one of the tenant's own policies selects, and the label takes it out of these rules.
They come first, so that an upgrade creates them before it empties the policy NAME-tenant.
*/}}
{{- range $direction := list "ingress" "egress" }}
{{- $unlabeled := dict "matchExpressions" (list (dict "key" (printf "vcsync.io/%s-policy" $direction) "operator" "DoesNotExist")) }}
{{- if eq $direction "egress" }}
{{- $dns = merge (dict) $unlabeled $dns }}
{{- end }}
- name: tenant-{{ $direction }}
  spec:
    podSelector: {{ merge (dict) $unlabeled $tenant | toJson }}
    policyTypes: [{{ title $direction }}]
    {{ $direction }}: {{ get $rules $direction | toJson }}
{{- end }}
{{- end }}
- name: tenant
  spec:
    podSelector: {{ toJson $tenant }}
    policyTypes: [Ingress, Egress]
    {{- if not $isMirrored }}
    ingress: {{ toJson $rules.ingress }}
    egress: {{ toJson $rules.egress }}
    {{- end }}
{{- /* A node's resolver often has a private address. */}}
- name: dns
  spec:
    podSelector: {{ toJson $dns }}
    policyTypes: [Egress]
    egress:
      - ports: {{ toJson $rules.dns.ports }}
{{- end }}

{{/* Not empty if `tenant.toHost` has NetworkPolicies, in any spelling that kubectl accepts. */}}
{{- define "vcsync.mirrorsNetworkPolicies" -}}
{{- range $spelling, $options := .Values.tenant.toHost | default dict }}
{{- if and (regexMatch "^(networkpolicies|networkpolicy|netpol)([.]|$)" (lower $spelling)) (ne (toJson $options) "false") }}true{{ end }}
{{- end }}
{{- end }}
