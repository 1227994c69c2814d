apiVersion: apps/v1
kind: Deployment
metadata: {{- include "operator.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels: {{- include "operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "operator.selector" . | nindent 8 }}
      {{- /* The Pod reads this annotation as a file. Unlike a ConfigMap, it cannot change under an older operator. */}}
      {{- $tenantValues := dict "image" (include "operator.image" . | fromJson) | toJson }}
      annotations: {{ merge (dict "vcsync.io/tenant-values" $tenantValues) (.Values.podAnnotations | default dict) | toJson }}
    spec:
      serviceAccountName: vcsync-operator
      enableServiceLinks: false
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ merge $restricted (.Values.podSecurityContext | default dict) | toJson }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "operator.selector" . | nindent 14 }}
      containers:
        - name: operator
          {{- $image := include "operator.image" . | fromJson }}
          image: {{ printf "%s:%s" $image.repository $image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - operator
            - --namespace={{ .Release.Namespace }}
            - --values=/etc/vcsync/values.yaml
            - --listen=:8080
            - --log-level={{ .Values.logLevel }}
          ports: [{ name: metrics, containerPort: 8080 }]
          readinessProbe: { httpGet: { path: /readyz, port: metrics }, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 10 }
          livenessProbe: { httpGet: { path: /healthz, port: metrics }, initialDelaySeconds: 30, timeoutSeconds: 10, failureThreshold: 6 }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - { name: values, mountPath: /etc/vcsync, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: values
          downwardAPI:
            items: [{ path: values.yaml, fieldRef: { fieldPath: "metadata.annotations['vcsync.io/tenant-values']" } }]
        - { name: tmp, emptyDir: {} }
