# Chart values: the host's External Secrets Operator fills the tenant's ExternalSecrets (external-secrets.io/v1).
# Change the ClusterSecretStore "team-a". The tenant can read every key that this store's credentials can read.
# See docs/guides/host-operator.md.
tenant:
  toHost:
    externalsecrets.external-secrets.io:
      references:
        # The operator writes this Secret on the host, and it is imported.
        - { path: spec.target.name, resource: secrets, direction: fromHost, defaultsToOwnName: true }
        - { path: 'spec.target.template.templateFrom[*].secret.name', resource: secrets }
        - { path: 'spec.target.template.templateFrom[*].configMap.name', resource: configmaps }
      patches:
        # The tenant could otherwise use any store of the host. Pin the kind as well as the name.
        - { path: spec.secretStoreRef, set: { kind: ClusterSecretStore, name: team-a } }
        # Each entry can name another store, or a generator.
        - { path: 'spec.data[*].sourceRef', remove: true }
        - { path: 'spec.dataFrom[*].sourceRef', remove: true }
        # The Secret gets an owner reference to the copy. That ties the two, and the host deletes them together.
        - { path: spec.target.creationPolicy, set: Owner }
        # With this, the operator would create an object of any kind on the host.
        - { path: spec.target.manifest, remove: true }
        # With these, the tenant would choose the Secret's labels and annotations, and could ask for a token of the host.
        - { path: spec.target.template.metadata, remove: true }
        - { path: 'spec.target.template.templateFrom[*].target', set: Data }
rbac:
  extraRules:
    - apiGroups: [external-secrets.io]
      resources: [externalsecrets]
      verbs: [create, delete, get, list, patch, watch]
  extraClusterRules:
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      resourceNames: [externalsecrets.external-secrets.io]
      verbs: [get, list, watch]
