{{- /* Both pass TLS through, because the API server itself checks client certificates. */}}
{{- if and (include "vcsync.isEnabled" .) (include "vcsync.routedHosts" . | fromJsonArray) }}
{{- $ingress := .Values.controlPlane.ingress | default dict }}
{{- if $ingress.enabled }}
{{- $passthrough := dict "nginx.ingress.kubernetes.io/ssl-passthrough" "true" "nginx.ingress.kubernetes.io/backend-protocol" "HTTPS" }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "vcsync.metadata" (list . "api") | nindent 2 }}
  annotations: {{ merge (include "vcsync.textMap" $ingress.annotations | fromJson) $passthrough | toJson }}
spec:
  {{- with include "vcsync.text" $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $ingress.host }}
      http:
        paths:
          - { path: /, pathType: Prefix, backend: { service: { name: {{ include "vcsync.name" . }}-api, port: { name: https } } } }
{{- end }}
{{- $route := .Values.controlPlane.tlsRoute | default dict }}
{{- if $route.enabled }}
{{- if not $route.parentRefs }}
{{- fail "controlPlane.tlsRoute.parentRefs must name a Gateway, as in [{ name: shared, namespace: gateways }]" }}
{{- end }}
{{- $apiVersion := "gateway.networking.k8s.io/v1alpha2" }}
{{- range list "gateway.networking.k8s.io/v1alpha3" "gateway.networking.k8s.io/v1" }}
{{- if $.Capabilities.APIVersions.Has (printf "%s/TLSRoute" .) }}{{ $apiVersion = . }}{{ end }}
{{- end }}
---
apiVersion: {{ $route.apiVersion | default $apiVersion }}
kind: TLSRoute
metadata:
  {{- include "vcsync.metadata" (list . "api") | nindent 2 }}
  {{- with $route.annotations }}
  annotations: {{ include "vcsync.textMap" . }}
  {{- end }}
spec:
  parentRefs: {{ toJson $route.parentRefs }}
  hostnames: [{{ quote $route.host }}]
  rules:
    - backendRefs: [{ name: {{ include "vcsync.name" . }}-api, port: 443 }]
{{- end }}
{{- end }}
