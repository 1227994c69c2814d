{{- if include "vcsync.isEnabled" . }}
{{- $config := include "vcsync.config" . }}
{{- $hasGateway := include "vcsync.hasGateway" . }}
{{- if include "vcsync.pattern" . }}
{{ include "vcsync.admissionPolicy" (dict "root" . "component" "syncer") }}
---
{{ end }}
{{- include "vcsync.account" (dict "root" . "component" "syncer" "rights" (include "vcsync.rights" . | fromYamlArray)) }}
---
# A Secret, since a bundle's manifests and values may hold some. For the same reason the Pod has no digest of it:
# the syncer reloads the file when the kubelet brings a change.
apiVersion: v1
kind: Secret
metadata: {{- include "vcsync.metadata" (list . "config") | nindent 2 }}
data:
  config.yaml: {{ b64enc $config }}
  {{- if .Values.controlPlane.enabled }}
  tenant.kubeconfig: {{ include "vcsync.kubeconfig" (list "client" (printf "https://%s-api.%s.svc" (include "vcsync.name" .) .Release.Namespace)) | b64enc }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vcsync.metadata" (list . "syncer") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels: {{- include "vcsync.selector" (list . "syncer") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vcsync.selector" (list . "syncer") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ include "vcsync.textMap" . }}
      {{- end }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      serviceAccountName: {{ include "vcsync.name" . }}-syncer
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "vcsync.selector" (list . "syncer") | nindent 14 }}
      containers:
        - name: syncer
          {{- include "vcsync.container" . | nindent 10 }}
          args: [run, --config=/etc/vcsync/config.yaml, --log-level={{ .Values.syncer.logLevel }}]
          {{- /* Each saves about 10 MiB. A variable of the same name in syncer.extraEnv replaces it. */}}
          {{- $defaults := dict "MALLOC_ARENA_MAX" "1" "NODE_OPTIONS" "--max-semi-space-size=4" }}
          {{- $env := .Values.syncer.extraEnv | default list }}
          {{- range $env }}{{ $_ := unset $defaults (toString .name) }}{{ end }}
          {{- range $name, $value := $defaults }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
          env: {{ include "vcsync.withTextValues" $env }}
          resources: {{ toJson .Values.syncer.resources }}
          ports:
            - { name: metrics, containerPort: 8080 }
            {{- if $hasGateway }}
            - { name: gateway, containerPort: 10250 }
            {{- end }}
          readinessProbe:
            {{- if $hasGateway }}
            # Not /readyz: one kind that cannot be watched would take logs, exec and admission out of the Service.
            tcpSocket: { port: gateway }
            {{- else }}
            httpGet: { path: /readyz, port: metrics }
            {{- end }}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 10
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, initialDelaySeconds: 30, timeoutSeconds: 10, failureThreshold: 6 }
          volumeMounts:
            - { name: config, mountPath: /etc/vcsync, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if $hasGateway }}
            - { name: pki, mountPath: /pki, readOnly: true }
            {{- end }}
            {{- if .Values.syncer.kubeconfigSecret }}
            - { name: tenant, mountPath: /tenant, readOnly: true }
            {{- end }}
            {{- range .Values.syncer.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - { name: config, secret: { secretName: {{ include "vcsync.name" . }}-config } }
        - { name: tmp, emptyDir: {} }
        {{- if $hasGateway }}
        - { name: pki, secret: { secretName: {{ include "vcsync.text" .Values.syncer.gatewaySecret | default (printf "%s-syncer" (include "vcsync.name" .)) | quote }} } }
        {{- end }}
        {{- with include "vcsync.text" .Values.syncer.kubeconfigSecret }}
        - { name: tenant, secret: { secretName: {{ quote . }} } }
        {{- end }}
        {{- range .Values.syncer.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if $hasGateway }}
---
apiVersion: v1
kind: Service
metadata: {{- include "vcsync.metadata" (list . "gateway") | nindent 2 }}
spec:
  selector: {{- include "vcsync.selector" (list . "syncer") | nindent 4 }}
  ports: [{ name: gateway, port: 10250, targetPort: gateway }]
{{- end }}
{{- end }}
