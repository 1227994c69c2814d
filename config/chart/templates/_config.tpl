{{/* The syncer's config file. */}}
{{- define "vcsync.config" -}}
{{- $tenant := deepCopy .Values.tenant }}
{{- $_ := set $tenant "name" (include "vcsync.tenant" .) }}
{{- $_ := set $tenant "hostNamespace" .Release.Namespace }}
{{- /* A tenant's Pod must not get the chart's pull Secrets, so an image that needs them cannot be the default. */}}
{{- if and (eq $tenant.preset "workloads") (not (hasKey $tenant "hostsFileImage")) (not .Values.imagePullSecrets) }}
{{- $_ := set $tenant "hostsFileImage" (include "vcsync.image" .) }}
{{- end }}
{{- if and .Values.networkPolicy.enabled (include "vcsync.mirrorsNetworkPolicies" .) }}
{{- $isolation := $tenant.isolation | default dict }}
{{- if hasKey $isolation "networkPolicy" }}
{{- fail "tenant.isolation.networkPolicy is set by the chart while networkPolicy.enabled is true; remove it, and put your rules into networkPolicy.extraIngress and networkPolicy.extraEgress" }}
{{- end }}
{{- $rules := include "vcsync.networkRules" . | fromYaml }}
{{- $limits := dict "ingress" $rules.ingress "egress" (append $rules.egress $rules.dns) }}
{{- if .Values.controlPlane.enabled }}
{{- $_ := set $limits "apiServer" $rules.apiServer }}
{{- end }}
{{- $_ := set $tenant "isolation" (set $isolation "networkPolicy" $limits) }}
{{- end }}
{{- if include "vcsync.pattern" . }}
{{- $_ := set $tenant "hostNamespaces" (include "vcsync.hostNamespaces" . | fromJson) }}
{{- end }}
{{- if include "vcsync.hasSnapshotSchedule" . }}
{{- $_ := set $tenant "snapshots" (pick (include "vcsync.snapshots" . | fromJson) "maxAge") }}
{{- end }}
{{- $gateway := dict "listen" ":10250" "address" (include "vcsync.gatewayAddress" .) }}
{{- if .Values.controlPlane.enabled }}
{{- $_ := set $tenant "kubeconfig" "tenant.kubeconfig" }}
{{- $_ := set $tenant "apiService" (printf "%s-api" (include "vcsync.name" .)) }}
{{- $files := dict "certificate" "/pki/gateway.crt" "key" "/pki/gateway.key" "ca" "/pki/gateway-ca.crt" }}
{{- $_ := set $gateway "nodePortRange" .Values.controlPlane.nodePortRange }}
{{- $_ := set $tenant "gateway" (merge $files $gateway) }}
{{- if and .Values.dns.enabled (eq $tenant.preset "workloads") }}
{{- $values := set (omit .Values "podSecurityContext") "podSecurityContext" (include "vcsync.podSecurityContext" . | fromJson) }}
{{- $context := dict "Values" $values "Release" .Release "Chart" .Chart "Capabilities" .Capabilities }}
{{- /* CoreDNS reloads its Corefile, so an upgrade of the chart need not restart its Pods. */}}
{{- $dns := dict "name" "coredns" "namespace" "kube-system" "prune" true "pollInterval" 0 "rollOnConfigChange" false "source" (dict "inline" (include "vcsync.coredns" $context)) }}
{{- $_ := set $tenant "bundles" (prepend ($tenant.bundles | default list) $dns) }}
{{- end }}
{{- else }}
{{- $_ := set $tenant "kubeconfig" "/tenant/kubeconfig" }}
{{- if .Values.syncer.gatewaySecret }}
{{- $files := dict "listen" ":10250" "certificate" "/pki/tls.crt" "key" "/pki/tls.key" "ca" "/pki/ca.crt" }}
{{- $_ := set $tenant "gateway" (merge $files ($tenant.gateway | default dict) $gateway) }}
{{- end }}
{{- end -}}
apiVersion: vcsync.io/v1alpha1
kind: Config
listen: ':8080'
leaderElection: true
{{ dict "tenants" (list $tenant) "replaceRules" .Values.replaceRules "immutableFields" .Values.immutableFields | toYaml }}
{{- end }}

{{/*
Only what the uninstall Job needs of that file. Helm takes the Job from the release's last revision, even if the config
check refused that one, so a fault in a rule, an import or a bundle must not stop the Job.
*/}}
{{- define "vcsync.cleanupConfig" -}}
{{- $config := include "vcsync.config" . | fromYaml }}
{{- $tenant := first $config.tenants }}
{{- $bundles := list }}
{{- range $tenant.bundles }}
{{- $bundles = append $bundles (dict "name" .name "source" (dict "inline" list)) }}
{{- end }}
{{- $tenant = pick $tenant "name" "hostNamespace" "kubeconfig" "preset" "toHost" }}
{{- with include "vcsync.pattern" . }}{{ $_ := set $tenant "hostNamespaces" (dict "pattern" .) }}{{ end }}
{{- $_ := set $tenant "bundles" (uniq $bundles) }}
{{- set (pick $config "apiVersion" "kind" "leaderElection") "tenants" (list $tenant) | toYaml }}
{{- end }}
