# vcsync's image. Tenants use it too, unless their class sets `image.repository`.
image:
  repository: vcsync
  # If empty, the chart's `appVersion`.
  tag: ''
  pullPolicy: IfNotPresent
# Pull Secrets for the operator's Pods, each as `{ name: SECRET }`. A class sets those of its Tenants.
imagePullSecrets: []

# One Pod is the leader, and any other is ready to take over.
replicas: 1
logLevel: info
# The limit includes Helm, which runs while a Tenant is rendered.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }

priorityClassName: ''
nodeSelector: {}
tolerations: []
podAnnotations: {}
# The image runs as user 1000 or any other, so none is named here.
podSecurityContext: {}

# The operator can grant a tenant's syncer only the RBAC permissions that it holds itself.
rbac:
  # `true` adds what classes with `tenant.hostNamespaces` need: to write Namespaces and admission policies, and to bind
  # any ClusterRole.
  hostNamespaces: false
  # Additional rules, for classes that mirror cluster-scoped or custom resources, or that import other kinds.
  extraRules: []
