{{/*
The egress rules that admit the traffic to imported Services, as a YAML list. A NetworkPolicy applies to the Pods behind
a Service, so each rule has the Service's selector and its target ports.
*/}}
{{- define "vcsync.importedServiceRules" -}}
{{- $given := .Values.networkPolicy.importedServices | default dict }}
{{- $mappings := dict }}
{{- $isSelective := false }}
{{- range $spelling, $options := .Values.tenant.fromHost | default dict }}
{{- if and (regexMatch "^(services|service|svc)([.]|$)" (lower $spelling)) (kindIs "map" $options) }}
{{- $mappings = $options.mappings | default dict }}
{{- $isSelective = not (empty $options.selector) }}
{{- end }}
{{- end }}
{{- range $from, $_ := $given }}
{{- if not (hasKey $mappings $from) }}
{{- fail (printf "networkPolicy.importedServices has the key %s, and tenant.fromHost.services.mappings does not; correct it or remove it" $from) }}
{{- end }}
{{- end }}

{{- $rules := list }}
{{- range $from, $_ := $mappings }}
{{- $pods := get $given $from }}
{{- $advice := printf "set networkPolicy.importedServices[%q] to { podSelector, ports } of the Pods behind it, or to false and write a rule in networkPolicy.extraEgress" $from }}
{{- if hasKey $given $from }}
{{- else if eq (base $from) "*" }}
{{- if or $isSelective (eq (dir $from) $.Release.Namespace) }}
{{- fail (printf "a NetworkPolicy rule for the whole namespace would admit more than the import %s; %s" $from $advice) }}
{{- end }}
{{- $pods = dict "podSelector" dict }}
{{- else }}
{{- $spec := (lookup "v1" "Service" (dir $from) (base $from)).spec | default dict }}
{{- if eq ($spec.type | default "") "ExternalName" }}
{{- else if $spec.selector }}
{{- $ports := list }}
{{- range $spec.ports }}
{{- $ports = append $ports (dict "protocol" .protocol "port" .targetPort) }}
{{- end }}
{{- $pods = dict "podSelector" (dict "matchLabels" $spec.selector) "ports" $ports }}
{{- else if and (not $spec) (not (has (dir $from) (list $.Release.Namespace "kube-system"))) }}
{{- /* The Service does not exist yet, or this is "helm template". NOTES.txt says how to narrow the rule. */}}
{{- $pods = dict "podSelector" dict }}
{{- else }}
{{- fail (printf "the NetworkPolicy needs the selector of the imported Service %s, which is missing, has no selector, or cannot be read, as under helm template; %s" $from $advice) }}
{{- end }}
{{- end }}
{{- if $pods }}
{{- $namespace := dict "matchLabels" (dict "kubernetes.io/metadata.name" (dir $from)) }}
{{- $rule := dict "to" (list (dict "namespaceSelector" $namespace "podSelector" $pods.podSelector)) }}
{{- with $pods.ports }}
{{- $_ := set $rule "ports" . }}
{{- end }}
{{- $rules = append $rules $rule }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}
