{{/*
Divides RBAC permissions into those that Kubernetes' "admin" role holds in the release's namespace, and the others.
Nobody can create a Role with a permission that they lack. Takes a dict of root and rights. Returns JSON with the
lists "grantable" and "needsClusterAdmin".
*/}}
{{- define "vcsync.splitRights" -}}
{{- $root := .root }}
{{- $writable := list "/pods" "/pods/exec" "/pods/attach" "/pods/portforward" "/services" "/secrets" "/configmaps" "/persistentvolumeclaims" "/serviceaccounts" "/events" "coordination.k8s.io/leases" "policy/poddisruptionbudgets" "networking.k8s.io/ingresses" "networking.k8s.io/networkpolicies" "batch/jobs" "apps/deployments" "apps/statefulsets" }}
{{- $readable := concat $writable (list "/namespaces" "/pods/log" "/resourcequotas" "/endpoints" "discovery.k8s.io/endpointslices") }}
{{- $holders := dict "get" $readable "list" $readable "watch" $readable "create" $writable "update" $writable "patch" $writable "delete" $writable }}
{{- $split := dict "grantable" list "needsClusterAdmin" list }}
{{- range $right := .rights }}
{{- $isHere := eq $right.namespace $root.Release.Namespace }}
{{- if or $isHere $root.Values.rbac.clusterWide }}
{{- range $resource := $right.resources }}
{{- $verbs := dict "grantable" list "needsClusterAdmin" list }}
{{- range $right.verbs }}
{{- $isGrantable := and $isHere (has (printf "%s/%s" ($right.group | default "") $resource) (get $holders . | default list)) }}
{{- $part := ternary "grantable" "needsClusterAdmin" $isGrantable }}
{{- $_ := set $verbs $part (append (get $verbs $part) .) }}
{{- end }}
{{- range $part, $list := $verbs }}
{{- if $list }}
{{- $one := merge (dict "resources" (list $resource) "verbs" $list) (omit $right "resources" "verbs") }}
{{- $_ := set $split $part (append (get $split $part) $one) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $split }}
{{- end }}

{{/*
The roles and bindings that give a ServiceAccount some RBAC permissions. Takes a dict of root, component, account, rights,
metadata (which each object gets) and suffix (for each name).
*/}}
{{- define "vcsync.roles" -}}
{{- $root := .root }}
{{- $here := $root.Release.Namespace }}
{{- $rules := dict }}
{{- $writesClusterWide := false }}
{{- range .rights }}
{{- if or $root.Values.rbac.clusterWide (eq .namespace $here) }}
{{- $rule := dict "apiGroups" (list (.group | default "")) "resources" .resources "verbs" .verbs }}
{{- with .names }}{{ $_ := set $rule "resourceNames" . }}{{ end }}
{{- $_ := set $rules .namespace (append (get $rules .namespace | default list) $rule) }}
{{- if and (not .namespace) (has "create" .verbs) (eq $.component "syncer") }}{{ $writesClusterWide = true }}{{ end }}
{{- end }}
{{- end }}
{{- range $namespace, $list := $rules }}
{{- /* The component binds this one itself, in each host namespace. */}}
{{- $isUnbound := eq $namespace "*" }}
{{- $kind := ternary "ClusterRole" "Role" (or (empty $namespace) $isUnbound) }}
{{- $name := printf "%s%s" (ternary $.account (printf "vcsync:%s:%s" $here $.account) (eq $namespace $here)) $.suffix }}
{{- if and $writesClusterWide (not $namespace) }}
{{- /* Two releases with one tenant's name would delete each other's cluster-wide copies. This makes the second fail. */}}
{{- $name = printf "vcsync:%s" (include "vcsync.tenant" $root) }}
{{- end }}
{{- if $isUnbound }}{{ $name = include "vcsync.namespaceRole" (list $root $.component) }}{{ end }}
{{- $metadata := merge (dict "name" $name) $.metadata }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  {{- range $list }}
  - {{ toJson . }}
  {{- end }}
{{- if not $isUnbound }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }} }
subjects: [{ kind: ServiceAccount, name: {{ $.account }}, namespace: {{ $here | quote }} }]
{{- end }}
{{- end }}
{{- end }}

{{/* A ServiceAccount and its roles. Takes a dict of root, component, rights and annotations. */}}
{{- define "vcsync.account" -}}
{{- $root := .root }}
{{- $account := printf "%s-%s" (include "vcsync.name" $root) .component }}
{{- $shared := dict "labels" (include "vcsync.labels" $root | fromYaml) }}
{{- with .annotations }}{{ $_ := set $shared "annotations" . }}{{ end }}
{{- $rights := .rights }}
{{- if $root.Values.rbac.namespaceAdmin }}{{ $rights = (include "vcsync.splitRights" . | fromJson).grantable }}{{ end -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- merge (dict "name" $account "namespace" $root.Release.Namespace) $shared | toYaml | nindent 2 }}
{{- include "vcsync.roles" (dict "root" $root "component" .component "account" $account "rights" $rights "metadata" $shared "suffix" "") }}
{{- end }}

{{/* The roles and bindings that rbac.namespaceAdmin leaves for a cluster administrator to create. */}}
{{- define "vcsync.grant" -}}
{{- $templates := dict "syncer" "vcsync.rights" }}
{{- if include "vcsync.hasCleanup" . }}{{ $_ := set $templates "cleanup" "vcsync.cleanupRights" }}{{ end }}
{{- if include "vcsync.hasConfigCheck" . }}{{ $_ := set $templates "check" "vcsync.configCheckRights" }}{{ end }}
{{- if include "vcsync.hasSnapshotSchedule" . }}{{ $_ := set $templates "snapshot" "vcsync.snapshotRights" }}{{ end }}
{{- range $component, $template := $templates }}
{{- $split := include "vcsync.splitRights" (dict "root" $ "rights" (include $template $ | fromYamlArray)) | fromJson }}
{{- $account := printf "%s-%s" (include "vcsync.name" $) $component }}
{{- $metadata := dict "labels" (dict "vcsync.io/granted-to" $.Release.Namespace "vcsync.io/release" (include "vcsync.name" $)) }}
{{- include "vcsync.roles" (dict "root" $ "component" $component "account" $account "rights" $split.needsClusterAdmin "metadata" $metadata "suffix" "-granted") }}
{{- end }}
{{- end }}

{{/*
Stops an install by a user who may not read ClusterRoles, and says what to do. Helm would stop anyway, with no advice.
A template can neither ask what its user may do nor catch an error. But the API server's refusal quotes the name that
was asked for, so the advice is sent as that name, which must have no slash. Other users get "not found", and go on.
*/}}
{{- define "vcsync.requireClusterAccess" -}}
{{- $needsClusterAdmin := (include "vcsync.splitRights" (dict "root" . "rights" (include "vcsync.rights" . | fromYamlArray)) | fromJson).needsClusterAdmin }}
{{- $lines := list }}
{{- $needsClusterRole := false }}
{{- range $needsClusterAdmin }}
{{- $what := regexReplaceAll "^(.*)/(.*)$" (first .resources) "the ${2} subresource of ${1}" }}
{{- $where := ternary "cluster-wide" (printf "in namespace %s" .namespace) (empty .namespace) }}
{{- $lines = append $lines (printf "%s on %s %s" (join ", " .verbs) (list $what .group | compact | join ".") $where) }}
{{- if not .namespace }}{{ $needsClusterRole = true }}{{ end }}
{{- end }}
{{- if $needsClusterRole }}
{{- $advice := printf "Only a cluster administrator can grant these RBAC permissions to the ServiceAccount %s-syncer: %s. Add --set rbac.namespaceAdmin=true to install without them. Helm then prints the manifests that grant them." (include "vcsync.name" .) (uniq $lines | join "; ") }}
{{- $_ := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (regexReplaceAll "[/%]" $advice " ") }}
{{- end }}
{{- end }}
