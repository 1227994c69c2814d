{{- if and (include "vcsync.isEnabled" .) .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $tenant := dict "matchLabels" (dict "vcsync.io/tenant" (include "vcsync.tenant" .)) }}
{{- $plane := dict "matchLabels" (include "vcsync.selector" (list . "control-plane") | fromYaml) }}
{{- $syncer := dict "matchLabels" (include "vcsync.selector" (list . "syncer") | fromYaml) }}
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
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list $ (printf "tenant-%s" $direction)) | nindent 2 }}
spec:
  podSelector: {{ merge (dict) $unlabeled $tenant | toJson }}
  policyTypes: [{{ title $direction }}]
  {{ $direction }}: {{ get $rules $direction | toJson }}
{{- end }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "tenant") | nindent 2 }}
spec:
  podSelector: {{ toJson $tenant }}
  policyTypes: [Ingress, Egress]
  {{- if not $isMirrored }}
  ingress: {{ toJson $rules.ingress }}
  egress: {{ toJson $rules.egress }}
  {{- end }}
---
# A node's resolver often has a private address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "dns") | nindent 2 }}
spec:
  podSelector: {{ toJson $dns }}
  policyTypes: [Egress]
  egress:
    - ports: {{ toJson $rules.dns.ports }}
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
