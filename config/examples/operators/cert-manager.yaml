# Chart values: the host's cert-manager issues the tenant's Certificates (cert-manager.io/v1).
# Change the ClusterIssuer "tenants" and the domain team-a.example.com. See docs/guides/host-operator.md.
tenant:
  toHost:
    certificates.cert-manager.io:
      references:
        # cert-manager writes this Secret on the host, and it is imported.
        - path: spec.secretName
          resource: secrets
          direction: fromHost
          ownerAnnotation: cert-manager.io/certificate-name
        - { path: spec.keystores.jks.passwordSecretRef.name, resource: secrets }
        - { path: spec.keystores.pkcs12.passwordSecretRef.name, resource: secrets }
      hostOwned: [spec.revisionHistoryLimit]
      patches:
        # The tenant could otherwise use any issuer of the host.
        - { path: spec.issuerRef, set: { group: cert-manager.io, kind: ClusterIssuer, name: tenants } }
        # A name outside the tenant's domain becomes one that belongs to nobody.
        - path: spec.dnsNames[*]
          match: '^(?!([-a-z0-9*]+\.)*team-a\.example\.com$)[\s\S]+$'
          replace: not-allowed.invalid
        - path: spec.commonName
          match: '^(?!([-a-z0-9*]+\.)*team-a\.example\.com$)[\s\S]+$'
          replace: not-allowed.invalid
        # With these, the certificate could claim another identity, or sign other certificates.
        - { path: spec.subject, remove: true }
        - { path: spec.literalSubject, remove: true }
        - { path: spec.ipAddresses, remove: true }
        - { path: spec.uris, remove: true }
        - { path: spec.emailAddresses, remove: true }
        - { path: spec.otherNames, remove: true }
        - { path: spec.isCA, remove: true }
        - { path: spec.usages, remove: true }
        # Other programs on the host act on a Secret's labels and annotations.
        - { path: spec.secretTemplate, remove: true }
        # An annotation can name an Ingress of the host for the ACME solver to edit.
        - { path: metadata.annotations, remove: true }
rbac:
  extraRules:
    - apiGroups: [cert-manager.io]
      resources: [certificates]
      verbs: [create, delete, get, list, patch, watch]
  extraClusterRules:
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      resourceNames: [certificates.cert-manager.io]
      verbs: [get, list, watch]
