{{/*
The syncer's rights on the host, as a YAML list of { namespace, group, resources, names, verbs }. An empty namespace
is cluster-wide, and "*" is each host namespace that the syncer creates.
A test holds this to what `vcsync rbac` prints.
*/}}
{{- define "vcsync.rights" -}}
{{- $here := .Release.Namespace }}
{{- $copies := ternary $here "*" (empty (include "vcsync.pattern" .)) }}
{{- $read := list "get" "list" "watch" }}
{{- $write := concat $read (list "create" "patch" "delete") }}
{{- $groups := dict "pods" "" "services" "" "endpoints" "" "persistentvolumeclaims" "" "configmaps" "" "secrets" "" "serviceaccounts" "" "persistentvolumes" "" "nodes" "" "events" "" "endpointslices" "discovery.k8s.io" "poddisruptionbudgets" "policy" "ingresses" "networking.k8s.io" "networkpolicies" "networking.k8s.io" "ingressclasses" "networking.k8s.io" "priorityclasses" "scheduling.k8s.io" "runtimeclasses" "node.k8s.io" "storageclasses" "storage.k8s.io" "csidrivers" "storage.k8s.io" "csinodes" "storage.k8s.io" "csistoragecapacities" "storage.k8s.io" }}
{{- $clusterScoped := list "persistentvolumes" "priorityclasses" "runtimeclasses" "storageclasses" }}

{{- $granted := list }}
{{- range concat .Values.rbac.extraRules .Values.rbac.extraClusterRules }}
{{- $granted = concat $granted .resources }}
{{- end }}

{{- /* The resources that are on, each with its options. */}}
{{- $on := dict "toHost" dict "fromHost" dict }}
{{- if eq .Values.tenant.preset "workloads" }}
{{- $on = dict "toHost" (dict "pods" dict "services" dict "endpoints" dict "endpointslices" dict "persistentvolumeclaims" dict "configmaps" dict "secrets" dict) "fromHost" (dict "nodes" dict "events" dict) }}
{{- end }}
{{- if eq (.Values.tenant.scheduling | default "host") "tenant" }}
{{- $_ := set $on.fromHost "nodes" dict }}
{{- end }}
{{- range $section, $chosen := $on }}
{{- range $spelling, $options := get $.Values.tenant $section | default dict }}
{{- $resource := splitList "." $spelling | first }}
{{- $isKnown := and (hasKey $groups $resource) (has $spelling (list $resource (printf "%s.%s" $resource (get $groups $resource)))) }}
{{- if eq (toJson $options) "false" }}
{{- $_ := unset $chosen $resource }}
{{- else if $isKnown }}
{{- $_ := set $chosen $resource (ternary $options dict (kindIs "map" $options)) }}
{{- else if not (or (has $resource $granted) (has "*" $granted)) }}
{{- fail (printf "tenant.%s.%s: the chart does not know this resource; write a built-in resource in the plural, or for a custom one, put the RBAC rules that vcsync rbac prints into rbac.extraRules and rbac.extraClusterRules" $section $spelling) }}
{{- end }}
{{- end }}
{{- end }}

{{- $rights := list }}
{{- $eventsIn := list }}
{{- range $resource, $_ := $on.toHost }}
{{- $namespace := ternary "" $copies (has $resource $clusterScoped) }}
{{- $rights = append $rights (dict "namespace" $namespace "group" (get $groups $resource) "resources" (list $resource) "verbs" $write) }}
{{- $eventsIn = append $eventsIn ($namespace | default "default") }}
{{- if $namespace }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "resourcequotas") "verbs" (list "list")) }}
{{- end }}
{{- end }}
{{- /* What an operator on the host creates is read there. */}}
{{- range $options := .Values.tenant.toHost | default dict }}
{{- if kindIs "map" $options }}
{{- range $options.references }}
{{- if eq (.direction | default "toHost") "fromHost" }}
{{- $resource := ternary "secrets" "configmaps" (hasPrefix "secret" (lower .resource)) }}
{{- $rights = append $rights (dict "namespace" $copies "group" "" "resources" (list $resource) "verbs" $read) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- if hasKey $on.toHost "pods" }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "namespaces") "verbs" (list "get")) }}
{{- /* Each Pod's tokens are in a Secret. */}}
{{- $rights = append $rights (dict "namespace" $copies "group" "" "resources" (list "secrets") "verbs" $write) }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "pods/status" "pods/resize" "pods/ephemeralcontainers") "verbs" (list "patch")) }}
{{- if include "vcsync.hasGateway" . }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "pods/log") "verbs" (list "get")) }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "pods/exec" "pods/attach" "pods/portforward") "verbs" (list "get" "create")) }}
{{- range list $here $copies }}
{{- $rights = append $rights (dict "namespace" . "group" "metrics.k8s.io" "resources" (list "pods") "verbs" (list "get" "list")) }}
{{- end }}
{{- end }}
{{- end }}
{{- if hasKey $on.toHost "persistentvolumeclaims" }}
{{- /* The default StorageClass is imported, unless the config lists StorageClasses or mirrors PersistentVolumes. */}}
{{- $importsDefault := and (eq .Values.tenant.preset "workloads") (not (hasKey $on.toHost "persistentvolumes")) }}
{{- range $spelling, $_ := .Values.tenant.fromHost | default dict }}
{{- if eq (splitList "." $spelling | first) "storageclasses" }}{{ $importsDefault = false }}{{ end }}
{{- end }}
{{- $rights = append $rights (dict "namespace" "" "group" "storage.k8s.io" "resources" (list "storageclasses") "verbs" (ternary $read (list "get") $importsDefault)) }}
{{- end }}

{{- if include "vcsync.pattern" . }}
{{- $rights = concat $rights (include "vcsync.bindingRights" (list . "syncer") | fromYamlArray) }}
{{- $rights = append $rights (dict "namespace" "" "resources" (list "namespaces") "verbs" $write) }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "resourcequotas" "limitranges") "verbs" $write) }}
{{- $rights = append $rights (dict "namespace" $copies "resources" (list "persistentvolumeclaims") "verbs" (list "list")) }}
{{- $rights = append $rights (dict "namespace" $copies "group" "snapshot.storage.k8s.io" "resources" (list "volumesnapshots") "verbs" (list "list")) }}
{{- $rights = append $rights (dict "namespace" $copies "group" "networking.k8s.io" "resources" (list "networkpolicies") "verbs" $write) }}
{{- $rights = append $rights (dict "namespace" $copies "group" "rbac.authorization.k8s.io" "resources" (list "rolebindings") "verbs" $write) }}
{{- if and (hasKey $on.toHost "services") (include "vcsync.hasGateway" .) }}
{{- /* The gateway reserves cluster IPs in the release's namespace. */}}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "services") "verbs" (concat $read (list "create" "delete"))) }}
{{- end }}
{{- end }}

{{- range $resource, $options := $on.fromHost }}
{{- $right := dict "namespace" "" "group" (get $groups $resource) "resources" (list $resource) "verbs" $read }}
{{- if eq $resource "events" }}
{{- range $eventsIn }}
{{- $rights = append $rights (set (deepCopy $right) "namespace" .) }}
{{- end }}
{{- else if $options.mappings }}
{{- range $from, $_ := $options.mappings }}
{{- $one := set (deepCopy $right) "namespace" (dir $from) }}
{{- $rights = append $rights (ternary $one (set (deepCopy $one) "names" (list (base $from))) (eq (base $from) "*")) }}
{{- if eq $resource "services" }}
{{- /* EndpointSlices have generated names, so RBAC cannot limit this to those of one Service. */}}
{{- $rights = append $rights (dict "namespace" (dir $from) "group" "discovery.k8s.io" "resources" (list "endpointslices") "verbs" $read) }}
{{- end }}
{{- end }}
{{- else }}
{{- $rights = append $rights $right }}
{{- end }}
{{- end }}

{{- $tenant := first (include "vcsync.config" . | fromYaml).tenants }}
{{- $record := printf "vcsync.tenant.%s" $tenant.name }}
{{- $records := list $record }}
{{- range $tenant.bundles }}
{{- $records = append $records (printf "vcsync.tenant.%s.bundle.%s" $tenant.name .name) }}
{{- end }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "secrets") "verbs" (list "create")) }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "secrets") "names" $records "verbs" (concat $read (list "update" "delete"))) }}
{{- $rights = append $rights (dict "namespace" $here "group" "coordination.k8s.io" "resources" (list "leases") "verbs" (list "create")) }}
{{- $rights = append $rights (dict "namespace" $here "group" "coordination.k8s.io" "resources" (list "leases") "names" (list $record) "verbs" (concat $read (list "patch" "delete"))) }}
{{- with $tenant.apiService }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "services") "names" (list .) "verbs" (list "get")) }}
{{- end }}
{{- range $namespace, $rules := dict $here .Values.rbac.extraRules $copies .Values.rbac.extraRules "" .Values.rbac.extraClusterRules }}
{{- range $rule := $rules }}
{{- range $rule.apiGroups }}
{{- $rights = append $rights (dict "namespace" $namespace "group" . "resources" $rule.resources "names" $rule.resourceNames "verbs" $rule.verbs) }}
{{- end }}
{{- end }}
{{- end }}
{{- uniq $rights | toYaml }}
{{- end }}

{{/* Takes (list $ COMPONENT). What the component needs to bind its ClusterRole in a host namespace, in the same form. */}}
{{- define "vcsync.bindingRights" -}}
- { namespace: '', group: rbac.authorization.k8s.io, resources: [rolebindings], verbs: [create] }
- { namespace: '', group: rbac.authorization.k8s.io, resources: [clusterroles], names: [{{ include "vcsync.namespaceRole" . | quote }}], verbs: [bind] }
{{- end }}

{{/* Not empty where a Job cleans up after an uninstall. */}}
{{- define "vcsync.hasCleanup" -}}
{{ if and .Values.controlPlane.enabled (not .Values.uninstall.keepWorkloads) }}yes{{ end }}
{{- end }}

{{/* The RBAC permissions of that Job, in the same form. */}}
{{- define "vcsync.cleanupRights" -}}
{{- $claims := list }}
{{- range until 3 }}{{ $claims = append $claims (printf "data-%s-control-plane-%d" (include "vcsync.name" $) .) }}{{ end }}
{{- $here := .Release.Namespace }}
{{- $rights := list
  (dict "namespace" $here "group" "apps" "resources" (list "deployments") "names" (list (printf "%s-syncer" (include "vcsync.name" .))) "verbs" (list "get"))
  (dict "namespace" $here "resources" (list "persistentvolumeclaims") "names" $claims "verbs" (list "get" "delete")) }}
{{- $secrets := list }}
{{- range list "authority" "control-plane" "syncer" "kubeconfig" }}
{{- $secrets = append $secrets (printf "%s-%s" (include "vcsync.name" $) .) }}
{{- end }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "secrets") "names" $secrets "verbs" (list "get" "delete")) }}
{{- /* The Secret that owns the Pods has a finalizer. */}}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "secrets") "names" (list (printf "vcsync.pod-owner.%s" (include "vcsync.tenant" .))) "verbs" (list "get" "patch" "delete")) }}
{{- /* What an unfinished snapshot or restore has left. */}}
{{- $name := include "vcsync.name" . }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "configmaps") "names" (list (printf "%s-restore" $name) (printf "%s-quiesce" $name)) "verbs" (list "get" "delete")) }}
{{- $rights = append $rights (dict "namespace" $here "group" "coordination.k8s.io" "resources" (list "leases") "names" (list (printf "vcsync.snapshot.%s" $name)) "verbs" (list "get" "delete")) }}
{{- range ternary (list $here) (list $here "*") (empty (include "vcsync.pattern" .)) }}
{{- $rights = append $rights (dict "namespace" . "group" "batch" "resources" (list "jobs") "verbs" (list "list" "delete")) }}
{{- end }}
{{- if include "vcsync.pattern" . }}
{{- $rights = concat $rights (include "vcsync.bindingRights" (list . "cleanup") | fromYamlArray) }}
{{- end }}
{{- range include "vcsync.rights" . | fromYamlArray }}
{{- if has "delete" .verbs }}
{{- $rights = append $rights (set . "verbs" (list "get" "list" "delete")) }}
{{- /* An unfinished sleep leaves a finalizer on Pods. */}}
{{- if has "pods" .resources }}{{ $rights = append $rights (merge (dict "resources" (list "pods") "verbs" (list "patch")) .) }}{{ end }}
{{- else if and (eq .namespace "*") (has "list" .verbs) (ne (.group | default "") "metrics.k8s.io") (not (has "events" .resources)) }}
{{- /* The Job lists these to decide whether a host namespace must be kept. */}}
{{- $rights = append $rights (set . "verbs" (list "list")) }}
{{- else if has "customresourcedefinitions" .resources }}
{{- $rights = append $rights (set . "verbs" (list "get")) }}
{{- end }}
{{- end }}
{{- toYaml $rights }}
{{- end }}

{{/* Not empty where a Job checks the config before an upgrade. */}}
{{- define "vcsync.hasConfigCheck" -}}
{{ if ne (toJson (.Values.configCheck | default dict).enabled) "false" }}yes{{ end }}
{{- end }}

{{/* The RBAC permissions of that Job, in the same form. It reads the CRDs that the syncer may read, and nothing else. */}}
{{- define "vcsync.configCheckRights" -}}
{{- $rights := list }}
{{- range include "vcsync.rights" . | fromYamlArray }}
{{- if and (not .namespace) (has .group (list "apiextensions.k8s.io" "*")) (or (has "customresourcedefinitions" .resources) (has "*" .resources)) }}
{{- $rights = append $rights (dict "namespace" "" "group" "apiextensions.k8s.io" "resources" (list "customresourcedefinitions") "names" .names "verbs" (list "get")) }}
{{- end }}
{{- end }}
{{- toYaml $rights }}
{{- end }}
