{{- /* What the values' schema cannot say, or cannot say clearly. */}}
{{- if include "vcsync.isEnabled" . }}
{{- $name := include "vcsync.name" . }}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,36}[a-z0-9])?$" $name) }}
{{- fail "the release's name must start with a letter, and have at most 38 lower-case letters, digits and dashes; choose another, or set fullnameOverride" }}
{{- end }}
{{- /* .Release is the one object that the subcharts of a parent share. */}}
{{- if kindIs "map" .Release }}
{{- $claim := printf "vcsync.io/name=%s" $name }}
{{- with get .Release $claim }}
{{- fail (printf "the subcharts %s and %s would give their objects the same names; set fullnameOverride for one of them" . $.Chart.Name) }}
{{- end }}
{{- $_ := set .Release $claim .Chart.Name }}
{{- end }}
{{- $ours := list "hostNamespace" "host" "kubeconfig" }}
{{- if .Values.controlPlane.enabled }}
{{- $ours = concat $ours (list "context" "apiAddress" "apiService" "gateway") }}
{{- if or .Values.syncer.kubeconfigSecret .Values.syncer.gatewaySecret }}
{{- fail "syncer.kubeconfigSecret and syncer.gatewaySecret are for a tenant cluster that already exists; remove them, or set controlPlane.enabled=false" }}
{{- end }}
{{- if and .Values.uninstall.keepWorkloads .Values.uninstall.deleteData }}
{{- fail "uninstall.keepWorkloads and uninstall.deleteData exclude each other; set one of them to false" }}
{{- end }}
{{- $external := .Values.controlPlane.etcd.external | default dict }}
{{- if and $external.endpoints (not $external.secret) }}
{{- fail "controlPlane.etcd.external.endpoints needs controlPlane.etcd.external.secret; set that to the name of a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if and $external.secret (not $external.endpoints) }}
{{- fail "controlPlane.etcd.external.secret is set without controlPlane.etcd.external.endpoints; list the endpoints, or remove the Secret's name to let the chart run etcd" }}
{{- end }}
{{- else }}
{{- if not .Values.syncer.kubeconfigSecret }}
{{- fail "with no control plane, syncer.kubeconfigSecret must name a Secret whose key kubeconfig reaches the tenant cluster; set it, or set controlPlane.enabled=true" }}
{{- end }}
{{- if and .Values.tenant.gateway (not .Values.syncer.gatewaySecret) }}
{{- fail "tenant.gateway needs syncer.gatewaySecret; set that to the name of a Secret with tls.crt, tls.key and ca.crt, or remove tenant.gateway" }}
{{- end }}
{{- if .Values.uninstall.deleteData }}
{{- fail "uninstall.deleteData needs the chart's control plane; set it to false, and run vcsync teardown to delete the tenant's copies" }}
{{- end }}
{{- end }}
{{- if eq (.Values.tenant.scheduling | default "host") "tenant" }}
{{- if not .Values.rbac.clusterWide }}
{{- fail "tenant.scheduling=tenant needs the RBAC permission to read the host's nodes; set rbac.clusterWide=true" }}
{{- end }}
{{- $source := .Values.controlPlane.controllerManager.image }}
{{- $isDerivable := and (contains "kube-controller-manager" $source) (not (contains "@" $source)) }}
{{- if and .Values.controlPlane.enabled (not $isDerivable) (not (.Values.controlPlane.scheduler | default dict).image) }}
{{- fail "the scheduler's image cannot be derived from controlPlane.controllerManager.image; set controlPlane.scheduler.image" }}
{{- end }}
{{- end }}
{{- if include "vcsync.pattern" . }}
{{- if .Values.rbac.namespaceAdmin }}
{{- fail "tenant.hostNamespaces needs ClusterRoles and a ValidatingAdmissionPolicy, which the admin role cannot create; ask a cluster administrator to install the chart with rbac.namespaceAdmin=false, or remove tenant.hostNamespaces" }}
{{- end }}
{{- if not .Values.rbac.clusterWide }}
{{- fail "tenant.hostNamespaces needs the RBAC permission to create namespaces; set rbac.clusterWide=true, or remove tenant.hostNamespaces" }}
{{- end }}
{{- end }}
{{- if include "vcsync.hasSnapshotSchedule" . }}
{{- $snapshots := include "vcsync.snapshots" . | fromJson }}
{{- $ours = append $ours "snapshots" }}
{{- if not .Values.controlPlane.enabled }}
{{- fail "snapshots.schedule needs the chart's control plane, whose etcd a snapshot reads; remove the schedule, or set controlPlane.enabled=true" }}
{{- end }}
{{- if not (include "vcsync.text" $snapshots.repository) }}
{{- fail "snapshots.schedule needs snapshots.repository; set that to the name of a Secret with restic's environment variables" }}
{{- end }}
{{- if not (regexMatch "^ *(@[a-z]+|@every +[0-9hms]+|[-*?,/0-9A-Za-z]+( +[-*?,/0-9A-Za-z]+){4}) *$" $snapshots.schedule) }}
{{- fail "snapshots.schedule is no cron schedule; write five fields such as \"0 3 * * *\", or a word such as @daily, and put a time zone into snapshots.timeZone" }}
{{- end }}
{{- if lt (int64 $snapshots.keep) 1 }}
{{- fail "snapshots.keep must be at least 1, or each new snapshot would be deleted at once; set it to the number of snapshots to keep" }}
{{- end }}
{{- range $key := list "timeout" "maxAge" }}
{{- if lt (include "vcsync.seconds" (get $snapshots $key) | int64) 60 }}
{{- fail (printf "snapshots.%s must be at least 1m; write a duration such as 90m or 26h" $key) }}
{{- end }}
{{- end }}
{{- if gt (include "vcsync.seconds" $snapshots.timeout | int64) 1800000 }}
{{- fail "snapshots.timeout must be at most 500h" }}
{{- end }}
{{- end }}
{{- if .Release.IsUpgrade }}
{{- include "vcsync.requireNoRestore" . }}
{{- end }}
{{- range $ours }}
{{- if hasKey $.Values.tenant . }}
{{- fail (printf "tenant.%s is set by the chart; remove it from your values" .) }}
{{- end }}
{{- end }}
{{- if .Values.rbac.namespaceAdmin }}
{{- if or .Values.quota.enabled .Values.limitRange.enabled }}
{{- fail "the admin role cannot create a ResourceQuota or a LimitRange; with rbac.namespaceAdmin, turn off quota.enabled and limitRange.enabled, and ask a cluster administrator to limit the namespace" }}
{{- end }}
{{- else if and .Release.IsInstall (not (include "vcsync.pattern" .)) }}
{{- include "vcsync.requireClusterAccess" . }}
{{- end }}
{{- end }}
