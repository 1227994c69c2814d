{{- define "operator.selector" -}}
app.kubernetes.io/name: vcsync-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "operator.labels" -}}
{{ include "operator.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The name is fixed, so that Helm refuses a second operator. Two would undo each other's changes. */}}
{{- define "operator.clusterMetadata" -}}
name: vcsync-operator
labels: {{- include "operator.labels" . | nindent 2 }}
{{- end }}

{{- define "operator.metadata" -}}
{{ include "operator.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* The value "image" as JSON. YAML and --set may read a tag as a number, and 20260101 would print as 2.0260101e+07. */}}
{{- define "operator.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ set (deepCopy .Values.image) "tag" (ternary $tag (toJson $tag) (kindIs "string" $tag)) | toJson }}
{{- end }}
