{{/*
"helm upgrade --reuse-values" does not add the defaults of new values, so the templates must work without these:
enabled, fullnameOverride, omitUserIds, configCheck and rbac.namespaceAdmin.
*/}}

{{/* Not empty unless the chart is turned off, which a parent chart can do with or without a condition. */}}
{{- define "vcsync.isEnabled" -}}
{{ if ne (toJson .Values.enabled) "false" }}yes{{ end }}
{{- end }}

{{/* Takes a value that YAML or --set may have read as a number. Printed directly, 20260101 would be 2.0260101e+07. */}}
{{- define "vcsync.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end }}
{{- end }}

{{/* The same for each value of a map of labels or annotations. Returns JSON. */}}
{{- define "vcsync.textMap" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}{{ $_ := set $texts $key (include "vcsync.text" $value) }}{{ end }}
{{- toJson $texts }}
{{- end }}

{{/* The same for the field "value" of each toleration or environment variable in a list. Returns JSON. */}}
{{- define "vcsync.withTextValues" -}}
{{- $items := deepCopy . }}
{{- range $items }}{{ if hasKey . "value" }}{{ $_ := set . "value" (include "vcsync.text" .value) }}{{ end }}{{ end }}
{{- toJson $items }}
{{- end }}

{{/* The start of each object's name, and what "vcsync connect" calls the release. */}}
{{- define "vcsync.name" -}}
{{ .Values.fullnameOverride | default .Release.Name }}
{{- end }}

{{- define "vcsync.tenant" -}}
{{ include "vcsync.text" .Values.tenant.name | default (include "vcsync.name" .) }}
{{- end }}

{{/* Takes (list $ COMPONENT). A tenant's Pods share the namespace and can have any label but a vcsync.io/ one. */}}
{{- define "vcsync.selector" -}}
vcsync.io/release: {{ include "vcsync.name" (first .) | quote }}
vcsync.io/component: {{ last . }}
{{- end }}

{{- define "vcsync.labels" -}}
app.kubernetes.io/name: vcsync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
vcsync.io/release: {{ include "vcsync.name" . | quote }}
{{- end }}

{{/* Takes (list $ SUFFIX). */}}
{{- define "vcsync.metadata" -}}
{{- $ := first . -}}
name: {{ include "vcsync.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- include "vcsync.labels" $ | nindent 2 }}
{{- end }}

{{- define "vcsync.isOpenShift" -}}
{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}yes{{ end }}
{{- end }}

{{/*
podSecurityContext as JSON, without the user and groups where the host assigns them. On OpenShift, IDs that the user
chose stay. So do those of a release that was installed with them, since its files belong to that user.
*/}}
{{- define "vcsync.podSecurityContext" -}}
{{- $context := dict }}
{{- range $key, $value := .Values.podSecurityContext }}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $context $key $value }}{{ end }}
{{- end }}
{{- $omits := eq (toJson .Values.omitUserIds) "true" }}
{{- if and (include "vcsync.isOpenShift" .) (not (kindIs "bool" .Values.omitUserIds)) }}
{{- $areDefaults := eq (list $context.runAsUser $context.runAsGroup $context.fsGroup | toJson) "[1000,1000,1000]" }}
{{- $syncer := lookup "apps/v1" "Deployment" .Release.Namespace (printf "%s-syncer" (include "vcsync.name" .)) }}
{{- $runsWithThem := dig "spec" "template" "spec" "securityContext" "runAsUser" 0 $syncer | toJson | eq "1000" }}
{{- $omits = and $areDefaults (not $runsWithThem) }}
{{- end }}
{{- ternary (omit $context "runAsUser" "runAsGroup" "fsGroup") $context $omits | toJson }}
{{- end }}

{{/* What every Pod of the chart has in its spec. */}}
{{- define "vcsync.pod" -}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- merge (include "vcsync.podSecurityContext" . | fromJson) $restricted | toYaml | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - {{ include "vcsync.textMap" . }}
  {{- end }}
{{- end }}
{{- with include "vcsync.text" .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ include "vcsync.textMap" . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ include "vcsync.withTextValues" . }}
{{- end }}
{{- end }}

{{/* Takes the capabilities to keep. */}}
{{- define "vcsync.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{- define "vcsync.image" -}}
{{ .Values.image.repository }}:{{ include "vcsync.text" .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* A container of vcsync's own image. */}}
{{- define "vcsync.container" -}}
image: {{ include "vcsync.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "vcsync.containerSecurity" list }}
{{- end }}

{{- define "vcsync.clusterDomain" -}}
{{ .Values.tenant.clusterDomain | default "cluster.local" }}
{{- end }}

{{- define "vcsync.gatewayAddress" -}}
{{ include "vcsync.name" . }}-gateway.{{ .Release.Namespace }}.svc:10250
{{- end }}

{{/* Not empty where there is a gateway. */}}
{{- define "vcsync.hasGateway" -}}
{{ if or .Values.controlPlane.enabled .Values.syncer.gatewaySecret }}yes{{ end }}
{{- end }}

{{/* Takes a name and the URL of the API server. Files are in /pki. */}}
{{- define "vcsync.kubeconfig" -}}
apiVersion: v1
kind: Config
current-context: tenant
contexts: [{ name: tenant, context: { cluster: tenant, user: {{ first . }} } }]
clusters: [{ name: tenant, cluster: { server: {{ last . | quote }}, certificate-authority: /pki/ca.crt } }]
users: [{ name: {{ first . }}, user: { client-certificate: /pki/{{ first . }}.crt, client-key: /pki/{{ first . }}.key } }]
{{- end }}

{{/*
Takes a list of volumes or environment variables, and marks their Secrets and ConfigMaps as optional. A parent chart
creates those only after the hooks have run. Returns JSON.
*/}}
{{- define "vcsync.withOptionalSources" -}}
{{- $items := deepCopy . }}
{{- range $items }}
{{- range $source := concat (list . .valueFrom) (.projected | default dict | dig "sources" list) | compact }}
{{- range pick $source "secret" "configMap" "secretKeyRef" "configMapKeyRef" }}{{ $_ := set . "optional" true }}{{ end }}
{{- end }}
{{- end }}
{{- toJson $items }}
{{- end }}
