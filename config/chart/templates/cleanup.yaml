{{- if and (include "vcsync.isEnabled" .) (include "vcsync.hasCleanup" .) }}
{{- $here := .Release.Namespace }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- if include "vcsync.pattern" . }}
{{ include "vcsync.admissionPolicy" (dict "root" . "component" "cleanup" "annotations" (merge (dict "helm.sh/hook-weight" "-1") $hook)) }}
---
{{ end }}
{{- include "vcsync.account" (dict "root" . "component" "cleanup" "rights" (include "vcsync.cleanupRights" . | fromYamlArray) "annotations" $hook) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "vcsync.metadata" (list . "cleanup") | nindent 2 }}
  annotations: {{ toJson $hook }}
data:
  config.yaml: {{ include "vcsync.cleanupConfig" . | b64enc }}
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
      annotations: {{ include "vcsync.textMap" . }}
      {{- end }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      serviceAccountName: {{ include "vcsync.name" . }}-cleanup
      restartPolicy: Never
      containers:
        - name: cleanup
          {{- include "vcsync.container" . | nindent 10 }}
          args:
            - cleanup
            - {{ include "vcsync.name" . | quote }}
            - --config=/etc/vcsync/config.yaml
            - --tenant={{ include "vcsync.tenant" . }}
            {{- if .Values.uninstall.deleteData }}
            - --delete-data
            {{- end }}
          resources: {{ toJson .Values.syncer.resources }}
          volumeMounts: [{ name: config, mountPath: /etc/vcsync, readOnly: true }]
      volumes: [{ name: config, secret: { secretName: {{ include "vcsync.name" . }}-cleanup } }]
{{- end }}
