# yaml-language-server: $schema=../schemas/config.json
# A custom resource, from the config alone: the host's cert-manager issues the tenant's Certificates.
apiVersion: vcsync.io/v1alpha1
kind: Config
host:
  kubeconfig: host.kubeconfig
tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    preset: none
    toHost:
      # Its CRD is copied into the tenant's cluster, and its status comes back.
      certificates.cert-manager.io:
        references:
          # cert-manager writes this Secret on the host, under the name by which the tenant's Pods and Ingresses find it.
          - { path: spec.secretName, resource: secrets }
          - { path: spec.keystores.jks.passwordSecretRef.name, resource: secrets }
          - { path: spec.keystores.pkcs12.passwordSecretRef.name, resource: secrets }
        hostOwned: [spec.revisionHistoryLimit]
        patches:
          # Whichever issuer the tenant names, it gets this one.
          - { path: spec.issuerRef, set: { kind: ClusterIssuer, name: tenants } }
          # Labels of its own choice could pass the Secret off as another tenant's.
          - { path: spec.secretTemplate, remove: true }
      secrets: {}
