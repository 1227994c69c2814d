{{/* Takes (list $ REPLICAS). Every Deployment and StatefulSet of the release gets its replicas from this. */}}
{{- define "vcsync.replicasUnlessAsleep" -}}
{{ if (first .).Values.sleep }}0{{ else }}{{ last . }}{{ end }}
{{- end }}

{{/* For the syncer's Deployment. It also tells "vcsync sleep" that this syncer can end the Pods after a sleep. */}}
{{- define "vcsync.sleepLabel" -}}
vcsync.io/sleep: {{ if .Values.sleep }}"true"{{ else }}"false"{{ end }}
{{- end }}
