{{- $write := "[get, list, watch, create, patch, delete]" -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "operator.metadata" . | nindent 2 }}
---
# It has neither "escalate" nor, by default, "bind". So no class can give a syncer more than these rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "operator.clusterMetadata" . | nindent 2 }}
rules:
  # The operator's own work. It patches a Tenant for the finalizer.
  - { apiGroups: [vcsync.io], resources: [tenants], verbs: [get, list, watch, patch] }
  - { apiGroups: [vcsync.io], resources: [tenantclasses], verbs: [get, list, watch] }
  - { apiGroups: [vcsync.io], resources: [tenants/status, tenantclasses/status], verbs: [patch] }
  - { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch] }
  # A Tenant that goes because its CRD is deleted leaves its release running.
  - { apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [tenants.vcsync.io], verbs: [get] }
  - { apiGroups: [''], resources: [events], verbs: [get, list, watch, create, patch] }

  # The objects of the tenant's chart.
  - { apiGroups: [''], resources: [configmaps, limitranges, resourcequotas, secrets, serviceaccounts, services], verbs: {{ $write }} }
  - { apiGroups: [apps], resources: [deployments, statefulsets], verbs: {{ $write }} }
  - { apiGroups: [batch], resources: [cronjobs], verbs: {{ $write }} }
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles, rolebindings, roles], verbs: {{ $write }} }
  - { apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: {{ $write }} }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ $write }} }
  - { apiGroups: [gateway.networking.k8s.io], resources: [tlsroutes], verbs: {{ $write }} }
  - { apiGroups: [monitoring.coreos.com], resources: [podmonitors], verbs: {{ $write }} }

  # What that chart's Roles grant besides. The API server lets nobody grant a permission that they lack.
  - { apiGroups: [''], resources: [endpoints, persistentvolumeclaims, pods], verbs: {{ $write }} }
  - { apiGroups: [''], resources: [secrets], verbs: [update] }
  - { apiGroups: [''], resources: [pods/ephemeralcontainers, pods/resize, pods/status], verbs: [patch] }
  - { apiGroups: [''], resources: [pods/attach, pods/exec, pods/portforward], verbs: [get, create] }
  - { apiGroups: [''], resources: [pods/log], verbs: [get] }
  - { apiGroups: [''], resources: [nodes], verbs: [get, list, watch] }
  - { apiGroups: [batch], resources: [jobs], verbs: {{ $write }} }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: {{ $write }} }
  - { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ $write }} }
  - { apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch] }
  {{- if .Values.rbac.hostNamespaces }}

  # The syncer binds its own ClusterRole in each host namespace. RBAC has no patterns for the names of those roles.
  - { apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [bind] }
  - { apiGroups: [''], resources: [namespaces], verbs: [create, patch, delete] }
  - { apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: {{ $write }} }
  - { apiGroups: [snapshot.storage.k8s.io], resources: [volumesnapshots], verbs: [list] }
  {{- end }}
  {{- range .Values.rbac.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "operator.clusterMetadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vcsync-operator }
subjects: [{ kind: ServiceAccount, name: vcsync-operator, namespace: {{ .Release.Namespace | quote }} }]
