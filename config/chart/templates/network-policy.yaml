{{- if and (include "vcsync.isEnabled" .) .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $plane := dict "matchLabels" (include "vcsync.selector" (list . "control-plane") | fromYaml) }}
{{- $syncer := dict "matchLabels" (include "vcsync.selector" (list . "syncer") | fromYaml) }}
{{- /* With tenant.hostNamespaces, the syncer creates these in each host namespace. */}}
{{- if not (include "vcsync.pattern" .) }}
{{- range include "vcsync.tenantPolicies" . | fromYamlArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list $ .name) | nindent 2 }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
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
    - to: [{{ include "vcsync.tenantPeer" . }}]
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
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "snapshot") | nindent 2 }}
spec: {{- include "vcsync.snapshotPolicy" . | nindent 2 }}
{{- if ne (include "vcsync.etcdLayout" .) "1-member" }}
---
# A policy of its own, so that manifests with another layout, applied by mistake, do not cut off etcd.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "vcsync.metadata" (list . "etcd") | nindent 2 }}
spec:
  podSelector: {{ toJson $plane }}
  {{- if include "vcsync.hasExternalEtcd" . }}
  {{- $external := .Values.controlPlane.etcd.external }}
  {{- $ports := list }}
  {{- range $external.endpoints }}
  {{- $ports = append $ports (dict "port" (splitList ":" . | last | atoi)) }}
  {{- end }}
  policyTypes: [Egress]
  egress:
    - ports: {{ uniq $ports | toJson }}
      {{- with $external.networkPolicyPeers }}
      to: {{ toJson . }}
      {{- end }}
  {{- else }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ podSelector: {{ toJson $plane }} }]
      ports: [{ port: 2379 }, { port: 2380 }]
  egress:
    - to: [{ podSelector: {{ toJson $plane }} }]
      ports: [{ port: 2379 }, { port: 2380 }]
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
