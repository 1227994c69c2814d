{{- if and (include "vcsync.isEnabled" .) (include "vcsync.hasConfigCheck" .) }}
{{- $name := include "vcsync.name" . }}
{{- $syncer := .Values.syncer }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- include "vcsync.account" (dict "root" . "component" "check" "rights" (include "vcsync.configCheckRights" . | fromYamlArray) "annotations" $hook) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "vcsync.metadata" (list . "check") | nindent 2 }}
  annotations: {{ toJson $hook }}
data:
  config.yaml: {{ include "vcsync.config" . | b64enc }}
---
# The new image reads the new config before Helm changes any object. If it rejects the config, Helm prints its log.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "vcsync.metadata" (list . "check") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed") $hook | toJson }}
spec:
  backoffLimit: 0
  # Argo CD would wait without end for a Pod that cannot start.
  activeDeadlineSeconds: 900
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {{- include "vcsync.selector" (list . "check") | nindent 8 }}
      {{- /* An injected sidecar that never exits would keep the Job from ending. */}}
      annotations: {{ merge (dict "sidecar.istio.io/inject" "false" "linkerd.io/inject" "disabled") .Values.podAnnotations | include "vcsync.textMap" }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}-check
      restartPolicy: Never
      containers:
        - name: check
          {{- include "vcsync.container" . | nindent 10 }}
          args: [check, --config=/etc/vcsync/config.yaml, --config-only, --previous=/etc/vcsync-installed/config.yaml]
          resources: {{ toJson $syncer.resources }}
          {{- if and $syncer.kubeconfigSecret $syncer.extraEnv }}
          env: {{ include "vcsync.withTextValues" $syncer.extraEnv | fromJsonArray | include "vcsync.withOptionalSources" }}
          {{- end }}
          volumeMounts:
            - { name: config, mountPath: /etc/vcsync, readOnly: true }
            - { name: installed-config, mountPath: /etc/vcsync-installed, readOnly: true }
            {{- if $syncer.gatewaySecret }}
            - { name: pki, mountPath: /pki, readOnly: true }
            {{- end }}
            {{- if $syncer.kubeconfigSecret }}
            - { name: tenant, mountPath: /tenant, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- /* The user's kubeconfig may name files in these. */}}
            {{- range $syncer.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
      volumes:
        - { name: config, secret: { secretName: {{ $name }}-check } }
        - { name: installed-config, secret: { secretName: {{ $name }}-config, optional: true } }
        {{- with include "vcsync.text" $syncer.gatewaySecret }}
        - { name: pki, secret: { secretName: {{ quote . }}, optional: true } }
        {{- end }}
        {{- with include "vcsync.text" $syncer.kubeconfigSecret }}
        - { name: tenant, secret: { secretName: {{ quote . }}, optional: true } }
        - { name: tmp, emptyDir: {} }
        {{- range include "vcsync.withOptionalSources" $syncer.extraVolumes | fromJsonArray }}
        {{- /* The running syncer may hold a PVC on another node. */}}
        - {{ ternary (dict "name" .name "emptyDir" dict) . (hasKey . "persistentVolumeClaim") | toJson }}
        {{- end }}
        {{- end }}
{{- end }}
