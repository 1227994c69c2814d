{{- if and .Values.controlPlane.enabled (not .Values.uninstall.keepWorkloads) }}
{{- $here := .Release.Namespace }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rights := list
  (dict "namespace" $here "group" "apps" "resources" (list "deployments") "names" (list (printf "%s-syncer" .Release.Name)) "verbs" (list "get"))
  (dict "namespace" $here "resources" (list "persistentvolumeclaims") "names" (list (printf "data-%s-control-plane-0" .Release.Name)) "verbs" (list "get" "delete")) }}
{{- $secrets := list }}
{{- range list "authority" "control-plane" "syncer" "kubeconfig" }}
{{- $secrets = append $secrets (printf "%s-%s" $.Release.Name .) }}
{{- end }}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "secrets") "names" $secrets "verbs" (list "get" "delete")) }}
{{- range include "vcsync.rights" . | fromYamlArray }}
{{- if has "delete" .verbs }}
{{- $rights = append $rights (set . "verbs" (list "get" "list" "delete")) }}
{{- else if has "customresourcedefinitions" .resources }}
{{- $rights = append $rights (set . "verbs" (list "get")) }}
{{- end }}
{{- end }}
{{- include "vcsync.account" (dict "root" . "component" "cleanup" "rights" $rights "annotations" $hook) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "vcsync.metadata" (list . "cleanup") | nindent 2 }}
  annotations: {{ toJson $hook }}
data:
  config.yaml: {{ include "vcsync.config" . | b64enc }}
---
# Applied as an ordinary Job, it finds the syncer installed and does nothing.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "vcsync.metadata" (list . "cleanup") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 300
  template:
    metadata:
      labels: {{- include "vcsync.selector" (list . "cleanup") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-cleanup
      restartPolicy: Never
      containers:
        - name: cleanup
          {{- include "vcsync.container" . | nindent 10 }}
          args:
            - cleanup
            - {{ .Release.Name | quote }}
            - --config=/etc/vcsync/config.yaml
            - --tenant={{ include "vcsync.tenant" . }}
            {{- if .Values.uninstall.deleteData }}
            - --delete-data
            {{- end }}
          resources: {{ toJson .Values.syncer.resources }}
          volumeMounts: [{ name: config, mountPath: /etc/vcsync, readOnly: true }]
      volumes: [{ name: config, secret: { secretName: {{ .Release.Name }}-cleanup } }]
{{- end }}
