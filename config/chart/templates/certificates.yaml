{{- if and (include "vcsync.isEnabled" .) .Values.controlPlane.enabled }}
{{- $here := .Release.Namespace }}
{{- $plane := .Values.controlPlane }}
{{- $secrets := list }}
{{- range list "authority" "control-plane" "syncer" "kubeconfig" }}
{{- $secrets = append $secrets (printf "%s-%s" (include "vcsync.name" $) .) }}
{{- end }}
{{- $rights := list
  (dict "namespace" $here "resources" (list "secrets") "verbs" (list "create"))
  (dict "namespace" $here "resources" (list "secrets") "names" $secrets "verbs" (list "get" "update"))
  (dict "namespace" $here "resources" (list "services") "names" (list (printf "%s-api" (include "vcsync.name" .))) "verbs" (list "get")) }}
{{- if not $plane.serviceCidr }}
{{- /* For the dry runs that find out the host's range. */}}
{{- $rights = append $rights (dict "namespace" $here "resources" (list "services") "verbs" (list "create")) }}
{{- end }}
{{- include "vcsync.account" (dict "root" . "component" "certificates" "rights" $rights) }}
---
# It makes the Secrets that the other Pods mount, and renews them. No key passes through Helm, so every rendering of
# the chart is the same, and neither an upgrade nor an uninstall touches one.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "vcsync.metadata" (list . "certificates") | nindent 2 }}
spec:
  replicas: 1
  revisionHistoryLimit: 2
  strategy: { type: Recreate }
  selector:
    matchLabels: {{- include "vcsync.selector" (list . "certificates") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "vcsync.selector" (list . "certificates") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ include "vcsync.textMap" . }}
      {{- end }}
    spec:
      {{- include "vcsync.pod" . | nindent 6 }}
      serviceAccountName: {{ include "vcsync.name" . }}-certificates
      containers:
        - name: certificates
          {{- include "vcsync.container" . | nindent 10 }}
          # Node runs only for each check, so that it holds no memory in between. With -g, SIGTERM also reaches the
          # shell's child.
          command:
            - tini
            - -g
            - --
            - sh
            - -c
            - trap 'exit 0' TERM; while vcsync "$@" && sleep 50; do :; done; exit 1
            - sh
          args:
            - certificates
            - {{ include "vcsync.name" . | quote }}
            - --retry
            - --lifetime-days={{ .Values.certificates.lifetimeDays }}
            - {{ printf "--cluster-domain=%s" (include "vcsync.clusterDomain" .) | quote }}
            {{- with include "vcsync.url" . }}
            - {{ printf "--url=%s" . | quote }}
            {{- end }}
            {{- range concat ($plane.extraNames | default list) (include "vcsync.routedHosts" . | fromJsonArray) }}
            - {{ printf "--name=%s" . | quote }}
            {{- end }}
            {{- with $plane.serviceCidr }}
            - {{ printf "--service-cidr=%s" . | quote }}
            {{- end }}
          resources: {{ toJson .Values.certificates.resources }}
{{- end }}
