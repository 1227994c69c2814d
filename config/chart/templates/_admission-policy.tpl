{{/*
The ValidatingAdmissionPolicy, and its binding, that confine a ServiceAccount's Namespace and RoleBinding writes to the
tenant's host namespaces. Takes a dict of root, component and annotations. A test holds the syncer's policy to what
`vcsync rbac` prints, and src/commands/admission-policy.ts explains it.
*/}}
{{- define "vcsync.admissionPolicy" -}}
{{- $root := .root }}
{{- $here := $root.Release.Namespace }}
{{- $tenant := include "vcsync.tenant" $root }}
{{- $pattern := include "vcsync.pattern" $root }}
{{- $parts := splitList "*" $pattern }}
{{- $role := include "vcsync.namespaceRole" (list $root .component) }}
{{- $name := printf "vcsync.%s.%s" $here $tenant }}
{{- $binding := "vcsync" }}
{{- if ne .component "syncer" }}
{{- $name = printf "%s.%s" $name .component }}
{{- $binding = printf "vcsync-%s" .component }}
{{- end }}
{{- $metadata := dict "name" $name "labels" (include "vcsync.labels" $root | fromYaml) }}
{{- with .annotations }}{{ $_ := set $metadata "annotations" . }}{{ end }}
{{- $user := printf "system:serviceaccount:%s:%s-%s" $here (include "vcsync.name" $root) .component }}
{{- $tenantMark := `.metadata.?labels[?"vcsync.io/tenant"].orValue("")` }}
{{- $hostNamespaceMark := `.metadata.?annotations[?"vcsync.io/host-namespace"].orValue("")` -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ toJson $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - { apiGroups: [''], apiVersions: ['*'], operations: [CREATE, UPDATE, DELETE], resources: [namespaces, namespaces/*] }
      - { apiGroups: [rbac.authorization.k8s.io], apiVersions: ['*'], operations: [CREATE, UPDATE, DELETE], resources: [rolebindings] }
  matchConditions:
    - name: user
      expression: request.userInfo.username == {{ toJson $user }}
  variables:
    - name: isNamespace
      expression: request.resource.resource == "namespaces"
    - name: objects
      expression: '[dyn(oldObject), dyn(object)].filter(o, o != null)'
    - name: namespaces
      expression: 'variables.isNamespace ? variables.objects : [dyn(namespaceObject)]'
    - name: markedRole
      expression: >-
        "vcsync:" + variables.namespaces[0]{{ $hostNamespaceMark }} +
        ":" + variables.namespaces[0]{{ $tenantMark }} + ":namespace"
    - name: isForOtherPolicy
      expression: >-
        variables.namespaces[0]{{ $tenantMark }} != "" &&
        variables.markedRole != {{ include "vcsync.namespaceRole" (list $root "syncer") | toJson }} &&
        authorizer.group("rbac.authorization.k8s.io").resource("clusterroles").name(variables.markedRole).check("bind").allowed()
  validations:
    - expression: request.?subResource.orValue("") == ""
      message: vcsync may not write a subresource of a Namespace
      reason: Forbidden
    - expression: >-
        variables.isForOtherPolicy || variables.namespaces.all(n,
        n.metadata.name.startsWith({{ first $parts | toJson }}) &&
        n.metadata.name.endsWith({{ last $parts | toJson }}) &&
        size(n.metadata.name) >= {{ len $pattern }} &&
        n.metadata.name != {{ toJson $here }} &&
        n{{ $tenantMark }} == {{ toJson $tenant }} &&
        n{{ $hostNamespaceMark }} == {{ toJson $here }})
      message: {{ printf "vcsync may write only to namespaces that match %s and that it created for the tenant %s" $pattern $tenant | toJson }}
      reason: Forbidden
    - expression: >-
        variables.isNamespace || object == null || variables.isForOtherPolicy || [dyn(object)].all(b,
        b.roleRef.kind == "ClusterRole" &&
        b.roleRef.name == {{ toJson $role }} &&
        b.?subjects.orValue([]).all(s, s.kind != "Group" &&
        (s.kind == "ServiceAccount" ? "system:serviceaccount:" + s.?namespace.orValue("") + ":" + s.name : s.name) ==
        request.userInfo.username))
      message: {{ printf "vcsync may bind only the ClusterRole %s, and only to itself" $role | toJson }}
      reason: Forbidden
    - expression: >-
        variables.isNamespace || variables.isForOtherPolicy ||
        variables.objects.all(b, b.metadata.name == {{ toJson $binding }})
      message: vcsync may write no RoleBinding other than {{ $binding }}
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{ toJson $metadata }}
spec: { policyName: {{ quote $name }}, validationActions: [Deny] }
{{- end }}
