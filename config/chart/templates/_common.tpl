{{- define "vcsync.tenant" -}}
{{ .Values.tenant.name | default .Release.Name }}
{{- end }}

{{/* Takes (list $ COMPONENT). A tenant's Pods share the namespace and can have any label but a vcsync.io/ one. */}}
{{- define "vcsync.selector" -}}
vcsync.io/release: {{ (first .).Release.Name | quote }}
vcsync.io/component: {{ last . }}
{{- end }}

{{- define "vcsync.labels" -}}
app.kubernetes.io/name: vcsync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
vcsync.io/release: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes (list $ SUFFIX). */}}
{{- define "vcsync.metadata" -}}
{{- $ := first . -}}
name: {{ $.Release.Name }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels: {{- include "vcsync.labels" $ | nindent 2 }}
{{- end }}

{{/* What every Pod of the chart has in its spec. */}}
{{- define "vcsync.pod" -}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "fsGroupChangePolicy" "OnRootMismatch" "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- merge (deepCopy .Values.podSecurityContext) $restricted | toYaml | nindent 2 }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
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

{{/* A container of vcsync's own image. */}}
{{- define "vcsync.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{ include "vcsync.containerSecurity" list }}
{{- end }}

{{- define "vcsync.clusterDomain" -}}
{{ .Values.tenant.clusterDomain | default "cluster.local" }}
{{- end }}

{{- define "vcsync.gatewayAddress" -}}
{{ .Release.Name }}-gateway.{{ .Release.Namespace }}.svc:10250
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
