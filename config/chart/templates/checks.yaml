{{- /* What the values' schema cannot say, or cannot say clearly. */}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,36}[a-z0-9])?$" .Release.Name) }}
{{- fail "the release's name must start with a letter, and have at most 38 lower-case letters, digits and dashes" }}
{{- end }}
{{- $ours := list "hostNamespace" "host" "kubeconfig" }}
{{- if .Values.controlPlane.enabled }}
{{- $ours = concat $ours (list "context" "apiAddress" "apiService" "gateway") }}
{{- if or .Values.syncer.kubeconfigSecret .Values.syncer.gatewaySecret }}
{{- fail "syncer.kubeconfigSecret and syncer.gatewaySecret are for a cluster that exists; set controlPlane.enabled=false" }}
{{- end }}
{{- if and .Values.uninstall.keepWorkloads .Values.uninstall.deleteData }}
{{- fail "uninstall.keepWorkloads and uninstall.deleteData exclude each other" }}
{{- end }}
{{- else }}
{{- if not .Values.syncer.kubeconfigSecret }}
{{- fail "with no control plane, syncer.kubeconfigSecret must name a Secret whose key kubeconfig reaches the tenant's cluster" }}
{{- end }}
{{- if and .Values.tenant.gateway (not .Values.syncer.gatewaySecret) }}
{{- fail "tenant.gateway needs syncer.gatewaySecret" }}
{{- end }}
{{- if .Values.uninstall.deleteData }}
{{- fail "uninstall.deleteData needs the chart's control plane; use vcsync teardown" }}
{{- end }}
{{- end }}
{{- range $ours }}
{{- if hasKey $.Values.tenant . }}
{{- fail (printf "tenant.%s is set by the chart" .) }}
{{- end }}
{{- end }}
