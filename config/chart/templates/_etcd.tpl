{{/* The number of control-plane Pods while the tenant is awake. */}}
{{- define "vcsync.controlPlaneReplicas" -}}
{{ .Values.controlPlane.replicas | default 1 }}
{{- end }}

{{/* Not empty if the tenant's data is in an etcd that the chart does not run. */}}
{{- define "vcsync.hasExternalEtcd" -}}
{{ if (.Values.controlPlane.etcd.external | default dict).endpoints }}yes{{ end }}
{{- end }}

{{/* The start of the tenant's keys in an external etcd. Tenants that share their values still get different ones. */}}
{{- define "vcsync.etcdPrefix" -}}
{{ .Values.controlPlane.etcd.external.prefix | default "/vcsync" }}/{{ .Release.Namespace }}/{{ include "vcsync.name" . }}
{{- end }}

{{/* Where the tenant's data is: 1-member, 3-members or external-DIGEST. src/release/etcd/layout.ts has the same names. */}}
{{- define "vcsync.etcdLayout" -}}
{{- if include "vcsync.hasExternalEtcd" . -}}
external-{{ include "vcsync.etcdPrefix" . | sha256sum | trunc 10 }}
{{- else -}}
{{ ternary "1-member" "3-members" (eq (include "vcsync.controlPlaneReplicas" .) "1") }}
{{- end }}
{{- end }}

{{/* The names of etcd's Pods, as JSON. */}}
{{- define "vcsync.etcdPods" -}}
{{- $pods := list }}
{{- if not (include "vcsync.hasExternalEtcd" .) }}
{{- range include "vcsync.controlPlaneReplicas" . | atoi | until }}
{{- $pods = append $pods (printf "%s-control-plane-%d" (include "vcsync.name" $) .) }}
{{- end }}
{{- end }}
{{- toJson $pods }}
{{- end }}

{{/* Not empty if vcsync defragments etcd. */}}
{{- define "vcsync.defragments" -}}
{{ if and (ne (toJson .Values.controlPlane.etcd.defragment) "false") (not (include "vcsync.hasExternalEtcd" .)) }}yes{{ end }}
{{- end }}

{{/* The RBAC permissions with which the certificates' process maintains etcd, as a YAML list. */}}
{{- define "vcsync.etcdRights" -}}
{{- $rights := list (dict "namespace" .Release.Namespace "resources" (list "events") "verbs" (list "get" "create" "patch")) }}
{{- with include "vcsync.etcdPods" . | fromJsonArray }}
{{- $rights = append $rights (dict "namespace" $.Release.Namespace "resources" (list "pods") "names" . "verbs" (list "get")) }}
{{- if include "vcsync.defragments" $ }}
{{- $rights = append $rights (dict "namespace" $.Release.Namespace "resources" (list "pods/portforward") "names" . "verbs" (list "get" "create")) }}
{{- end }}
{{- end }}
{{- toYaml $rights }}
{{- end }}

{{/*
The labels that the StatefulSet selects. A selector is immutable, so the API server refuses another layout even if the
chart is rendered with no access to the cluster. The StatefulSet also puts these labels on its PVCs.
*/}}
{{- define "vcsync.controlPlaneSelector" -}}
{{ include "vcsync.selector" (list . "control-plane") }}
{{- if ne (include "vcsync.etcdLayout" .) "1-member" }}
vcsync.io/etcd-layout: {{ include "vcsync.etcdLayout" . }}
{{- end }}
{{- end }}

{{/* Fails if the StatefulSet, or what an uninstall has kept, belongs to another layout. */}}
{{- define "vcsync.requireSameEtcdLayout" -}}
{{- $name := include "vcsync.name" . }}
{{- $here := .Release.Namespace }}
{{- $wanted := include "vcsync.etcdLayout" . }}
{{- $found := list }}
{{- with lookup "apps/v1" "StatefulSet" $here (printf "%s-control-plane" $name) }}
{{- $found = append $found (list . (dig "spec" "selector" "matchLabels" "vcsync.io/etcd-layout" "" .)) }}
{{- end }}
{{- with lookup "v1" "Secret" $here (printf "%s-authority" $name) }}
{{- $found = append $found (list . (dig "data" "etcd-layout" "" . | b64dec)) }}
{{- end }}
{{- range until 3 }}
{{- with lookup "v1" "PersistentVolumeClaim" $here (printf "data-%s-control-plane-%d" $name .) }}
{{- /* A PVC that was restored by hand may have no labels, and then it says nothing about the layout. */}}
{{- if dig "metadata" "labels" "vcsync.io/component" "" . }}
{{- $found = append $found (list . (dig "metadata" "labels" "vcsync.io/etcd-layout" "" .)) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $found }}
{{- $object := first . }}
{{- $installed := last . | default "1-member" }}
{{- if ne $installed $wanted }}
{{- $words := dict "1-member" "one member" "3-members" "three members" }}
{{- $from := get $words $installed | default "an external etcd" }}
{{- $to := get $words $wanted | default (ternary "another key prefix" "an external etcd" (hasPrefix "external" $installed)) }}
{{- $remedy := "set controlPlane.etcd.external as it was" }}
{{- if hasKey $words $installed }}
{{- $remedy = printf "set controlPlane.replicas=%s%s" (trunc 1 $installed) (ternary " and remove controlPlane.etcd.external" "" (hasPrefix "external" $wanted)) }}
{{- end }}
{{- fail (printf "etcd cannot change from %s to %s, since the tenant's data would not move with it (the %s %s was created with the earlier setting); %s, or install a new tenant under another name" $from $to $object.kind $object.metadata.name $remedy) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The DNS name of the headless Service. Each member's name is its Pod's name followed by this. */}}
{{- define "vcsync.etcdDomain" -}}
{{ include "vcsync.name" . }}-control-plane.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The containers of one member of three, as a YAML list. */}}
{{- define "vcsync.etcdMemberContainers" -}}
{{- $etcd := .Values.controlPlane.etcd }}
{{- $domain := include "vcsync.etcdDomain" . }}
{{- $members := list }}
{{- range include "vcsync.etcdPods" . | fromJsonArray }}
{{- $members = append $members (printf "%s=https://%s.%s:2380" . . $domain) }}
{{- end -}}
# If the volume is empty, this lets etcd start only where it cannot form a second cluster.
- name: etcd-join
  {{- include "vcsync.container" . | nindent 2 }}
  env: [{ name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }]
  args: [etcd-join, $(POD_NAME), {{ printf "--domain=%s" $domain | quote }}]
  resources: {{ toJson $etcd.resources }}
  volumeMounts:
    - { name: data, mountPath: /data }
    - { name: pki, mountPath: /pki, readOnly: true }
# It has no probe. The API server beside it is ready only while this member has a quorum and has caught up.
- name: etcd
  restartPolicy: Always
  image: {{ $etcd.image | quote }}
  terminationMessagePolicy: FallbackToLogsOnError
  {{- include "vcsync.containerSecurity" list | nindent 2 }}
  env:
    - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
    # It is "new" only until the cluster has started once.
    - { name: CLUSTER_STATE, valueFrom: { secretKeyRef: { name: {{ include "vcsync.name" . }}-control-plane, key: etcd-cluster-state } } }
    # Otherwise a new Pod is refused until DNS has its address. A version that lacks this setting ignores the variable.
    - { name: ETCD_EXPERIMENTAL_PEER_SKIP_CLIENT_SAN_VERIFICATION, value: 'true' }
  command:
    - etcd
    - --name=$(POD_NAME)
    - --data-dir=/data/etcd
    - --listen-client-urls=https://0.0.0.0:2379
    - --advertise-client-urls=https://$(POD_NAME).{{ $domain }}:2379
    - --client-cert-auth
    - --trusted-ca-file=/pki/etcd-ca.crt
    - --cert-file=/pki/etcd-member.crt
    - --key-file=/pki/etcd-member.key
    - --listen-peer-urls=https://0.0.0.0:2380
    - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $domain }}:2380
    - --initial-cluster={{ join "," $members }}
    - --initial-cluster-state=$(CLUSTER_STATE)
    - --peer-client-cert-auth
    - --peer-trusted-ca-file=/pki/etcd-ca.crt
    # A clone of this tenant has the same CA, and must not be taken for a peer.
    - --peer-cert-allowed-cn=etcd-{{ sha256sum $domain | trunc 32 }}
    - --peer-cert-file=/pki/etcd-member.crt
    - --peer-key-file=/pki/etcd-member.key
    # A member that comes back does not force an election.
    - --pre-vote=true
    # A leader that has failed is replaced within two seconds.
    - --heartbeat-interval=100
    - --election-timeout=1000
    - --snapshot-count=10000
    {{- range $etcd.extraArgs }}
    - {{ quote . }}
    {{- end }}
  resources: {{ toJson $etcd.resources }}
  volumeMounts:
    - { name: data, mountPath: /data }
    - { name: pki, mountPath: /pki, readOnly: true }
{{- end }}
