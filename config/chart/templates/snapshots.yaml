{{- if and (include "vcsync.isEnabled" .) (include "vcsync.hasSnapshotSchedule" .) }}
{{- $snapshots := include "vcsync.snapshots" . | fromJson }}
{{- $attempts := 3 }}
{{- if include "vcsync.pattern" . }}
{{ include "vcsync.admissionPolicy" (dict "root" . "component" "snapshot") }}
---
{{ end }}
{{- include "vcsync.account" (dict "root" . "component" "snapshot" "rights" (include "vcsync.snapshotRights" . | fromYamlArray)) }}
---
# A release's name has at most 38 characters, so this name is within a CronJob's limit of 52.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "vcsync.metadata" (list . "snapshot") | nindent 2 }}
spec:
  schedule: {{ quote $snapshots.schedule }}
  {{- with $snapshots.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  concurrencyPolicy: Forbid
  suspend: {{ if .Values.sleep }}true{{ else }}false{{ end }}
  {{- if $snapshots.quiesce }}
  # A snapshot that was missed during a sleep must not stop the tenant again as soon as it wakes.
  startingDeadlineSeconds: 600
  {{- end }}
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      # Not the component "snapshot": the command deletes such Jobs as the leftovers of an earlier run.
      labels: {{- include "vcsync.selector" (list . "snapshot-schedule") | nindent 8 }}
    spec:
      backoffLimit: {{ sub $attempts 1 }}
      # The exit status 4 means that the snapshot is complete, and a later step failed. A retry would take another one.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { containerName: snapshot, operator: In, values: [4] }
      # Without a deadline, a Pod that never starts would block every later snapshot.
      activeDeadlineSeconds: {{ include "vcsync.seconds" $snapshots.timeout | add 600 | mul $attempts }}
      template:
        metadata:
          labels: {{- include "vcsync.selector" (list . "snapshot-schedule") | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations: {{ include "vcsync.textMap" . }}
          {{- end }}
        spec:
          {{- include "vcsync.pod" . | nindent 10 }}
          serviceAccountName: {{ include "vcsync.name" . }}-snapshot
          restartPolicy: Never
          # After SIGTERM, the command deletes its Jobs and wakes a tenant that it has stopped.
          terminationGracePeriodSeconds: 300
          containers:
            - name: snapshot
              {{- include "vcsync.container" . | nindent 14 }}
              args:
                - snapshot
                - create
                - {{ include "vcsync.name" . | quote }}
                - --namespace={{ .Release.Namespace }}
                - {{ printf "--repository=%s" (include "vcsync.text" $snapshots.repository) | quote }}
                - --keep={{ int64 $snapshots.keep }}
                - --timeout={{ $snapshots.timeout }}
                - --skip-if-asleep
                {{- if $snapshots.quiesce }}
                - --quiesce
                {{- end }}
              resources: {{ toJson $snapshots.resources }}
{{- end }}
