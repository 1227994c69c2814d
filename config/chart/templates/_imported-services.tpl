{{/*
The egress rules that admit the traffic to imported Services, as a YAML list. A NetworkPolicy applies to the Pods behind
a Service, so each rule has the Service's selector and its target ports.
*/}}
{{- define "vcsync.importedServiceRules" -}}
{{- $overrides := .Values.networkPolicy.importedServices | default dict }}
{{- $mappings := dict }}
{{- $hasSelector := false }}
{{- range $spelling, $options := .Values.tenant.fromHost | default dict }}
{{- if and (regexMatch "^(services|service|svc)([.]|$)" (lower $spelling)) (kindIs "map" $options) }}
{{- $mappings = $options.mappings | default dict }}
{{- $hasSelector = not (empty $options.selector) }}
{{- end }}
{{- end }}
{{- range $from, $_ := $overrides }}
{{- if not (hasKey $mappings $from) }}
{{- fail (printf "networkPolicy.importedServices has the key %s, and tenant.fromHost.services.mappings does not; correct it or remove it" $from) }}
{{- end }}
{{- end }}

{{- /* No rule admits all of these namespaces by default. */}}
{{- $protected := list .Release.Namespace "kube-system" }}
{{- $rules := list }}
{{- range $from, $_ := $mappings }}
{{- $peer := get $overrides $from }}
{{- $advice := printf "set networkPolicy.importedServices[%q] to { podSelector, ports } of the Pods behind it, or to false and write a rule in networkPolicy.extraEgress" $from }}
{{- if hasKey $overrides $from }}
{{- else if eq (base $from) "*" }}
{{- if or $hasSelector (has (dir $from) $protected) }}
{{- fail (printf "a NetworkPolicy rule for the whole namespace would admit more than the import %s; %s" $from $advice) }}
{{- end }}
{{- $peer = dict "podSelector" dict }}
{{- else }}
{{- $spec := (lookup "v1" "Service" (dir $from) (base $from)).spec | default dict }}
{{- if eq ($spec.type | default "") "ExternalName" }}
{{- else if $spec.selector }}
{{- $ports := list }}
{{- range $spec.ports }}
{{- $ports = append $ports (dict "protocol" .protocol "port" .targetPort) }}
{{- end }}
{{- $peer = dict "podSelector" (dict "matchLabels" $spec.selector) "ports" $ports }}
{{- else if and (not $spec) (not (has (dir $from) $protected)) }}
{{- /* The Service does not exist yet, or this is "helm template". NOTES.txt says how to narrow the rule. */}}
{{- $peer = dict "podSelector" dict }}
{{- else }}
{{- fail (printf "the NetworkPolicy needs the selector of the imported Service %s, which is missing, has no selector, or is not looked up, as under helm template; %s" $from $advice) }}
{{- end }}
{{- end }}
{{- if $peer }}
{{- $namespace := dict "matchLabels" (dict "kubernetes.io/metadata.name" (dir $from)) }}
{{- $rule := dict "to" (list (dict "namespaceSelector" $namespace "podSelector" $peer.podSelector)) }}
{{- with $peer.ports }}
{{- $_ := set $rule "ports" . }}
{{- end }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
