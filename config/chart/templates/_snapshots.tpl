{{/* Not empty where a CronJob takes snapshots. */}}
{{- define "vcsync.hasSnapshotSchedule" -}}
{{ if (.Values.snapshots | default dict).schedule }}yes{{ end }}
{{- end }}

{{/* The value "snapshots" as JSON, with the defaults that "helm upgrade --reuse-values" does not add. */}}
{{- define "vcsync.snapshots" -}}
{{- $resources := dict "requests" (dict "cpu" "50m" "memory" "128Mi") "limits" (dict "memory" "512Mi") }}
{{- $snapshots := dict "keep" 7 "timeout" "1h" "maxAge" "26h" "resources" $resources }}
{{- range $key, $value := .Values.snapshots }}{{ $_ := set $snapshots $key $value }}{{ end }}
{{- toJson $snapshots }}
{{- end }}

{{/* Takes a duration such as 1h30m. */}}
{{- define "vcsync.seconds" -}}
{{ toDate "2006-01-02T15:04:05Z07:00" "1970-01-01T00:00:00Z" | dateModify . | unixEpoch }}
{{- end }}

{{/* The RBAC permissions of "vcsync snapshot create", in the form of "vcsync.rights". */}}
{{- define "vcsync.snapshotRights" -}}
{{- $here := .Release.Namespace }}
{{- $name := include "vcsync.name" . }}
{{- $copies := ternary $here "*" (empty (include "vcsync.pattern" .)) }}
{{- $rights := list }}
{{- /* It creates a Pod only as a dry run, and reads Events to say why a Job's Pod does not start. */}}
{{- range uniq (list $here $copies) }}
{{- $rights = concat $rights (list
  (dict "namespace" . "group" "batch" "resources" (list "jobs") "verbs" (list "get" "list" "create" "delete"))
  (dict "namespace" . "resources" (list "pods") "verbs" (list "list" "create"))
  (dict "namespace" . "resources" (list "persistentvolumeclaims" "events") "verbs" (list "list"))
  (dict "namespace" . "resources" (list "pods/log") "verbs" (list "get"))
  (dict "namespace" . "resources" (list "pods/exec") "verbs" (list "get" "create"))) }}
{{- end }}
{{- $rights = concat $rights (list
  (dict "namespace" $here "resources" (list "pods/portforward") "verbs" (list "get" "create"))
  (dict "namespace" $here "resources" (list "pods") "verbs" (list "get"))
  (dict "namespace" $here "resources" (list "secrets") "verbs" (list "get" "list"))
  (dict "namespace" $here "resources" (list "secrets") "names" (list (printf "vcsync.tenant.%s" (include "vcsync.tenant" .))) "verbs" (list "update"))
  (dict "namespace" $here "resources" (list "services") "names" (list (printf "%s-api" $name)) "verbs" (list "get"))
  (dict "namespace" $here "resources" (list "configmaps") "names" (list (printf "%s-restore" $name) (printf "%s-quiesce" $name)) "verbs" (list "get"))
  (dict "namespace" $here "group" "apps" "resources" (list "deployments" "statefulsets") "verbs" (list "get" "list"))
  (dict "namespace" $here "group" "coordination.k8s.io" "resources" (list "leases") "verbs" (list "create"))
  (dict "namespace" $here "group" "coordination.k8s.io" "resources" (list "leases") "names" (list (printf "vcsync.snapshot.%s" $name)) "verbs" (list "get" "patch" "delete"))) }}
{{- /* Only a release of the operator has a Tenant. The chart cannot tell whether it is one. */}}
{{- if and (.Capabilities.APIVersions.Has "vcsync.io/v1alpha1") (not .Values.rbac.namespaceAdmin) }}
{{- $rights = append $rights (dict "namespace" $here "group" "vcsync.io" "resources" (list "tenants") "names" (list $name) "verbs" (list "get")) }}
{{- end }}
{{- if .Values.snapshots.quiesce }}
{{- $rights = concat $rights (list
  (dict "namespace" $copies "resources" (list "pods") "verbs" (list "patch" "delete"))
  (dict "namespace" $here "group" "apps" "resources" (list "deployments") "names" (list (printf "%s-syncer" $name)) "verbs" (list "patch"))
  (dict "namespace" $here "resources" (list "configmaps") "verbs" (list "create"))
  (dict "namespace" $here "resources" (list "configmaps") "names" (list (printf "%s-quiesce" $name)) "verbs" (list "patch" "delete"))) }}
{{- end }}
{{- if include "vcsync.pattern" . }}
{{- $rights = concat $rights (include "vcsync.bindingRights" (list . "snapshot") | fromYamlArray) (list
  (dict "namespace" "" "resources" (list "namespaces") "verbs" (list "list"))
  (dict "namespace" "*" "group" "rbac.authorization.k8s.io" "resources" (list "rolebindings") "names" (list "vcsync-snapshot") "verbs" (list "get" "delete"))) }}
{{- if .Values.imagePullSecrets }}
{{- /* A Job in a host namespace needs copies of the pull Secrets. */}}
{{- $rights = append $rights (dict "namespace" "*" "resources" (list "secrets") "verbs" (list "create")) }}
{{- end }}
{{- end }}
{{- toYaml $rights }}
{{- end }}

{{/* The spec of the NetworkPolicy for the Pods that have the repository's credentials. It does not limit their egress. */}}
{{- define "vcsync.snapshotPolicy" -}}
podSelector:
  matchLabels: { vcsync.io/release: {{ include "vcsync.name" . | quote }} }
  matchExpressions: [{ key: vcsync.io/component, operator: In, values: [snapshot, snapshot-schedule] }]
policyTypes: [Ingress]
{{- end }}

{{/* An upgrade would scale up the workloads that a restore has stopped, and so start a half-restored tenant. */}}
{{- define "vcsync.requireNoRestore" -}}
{{- $name := include "vcsync.name" . }}
{{- $labels := lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-restore" $name) | dig "metadata" "labels" dict }}
{{- if eq (get $labels "vcsync.io/release") $name }}
{{- fail (printf "a restore of %s is unfinished, as the ConfigMap %s-restore shows, and an upgrade would start a half-restored tenant; wait for the restore, or run vcsync snapshot restore again to finish it" $name $name) }}
{{- end }}
{{- end }}
