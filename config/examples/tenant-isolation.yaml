# yaml-language-server: $schema=../schemas/config.json
# Runs a tenant's workloads in one host namespace, on a pool of nodes, with the host's shared classes.
apiVersion: vcsync.io/v1alpha1
kind: Config
host:
  kubeconfig: host.kubeconfig
tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    apiAddress: 10.96.4.2:443
    preset: workloads
    toHost:
      ingresses: {}
      poddisruptionbudgets: {}
      pods:
        patches:
          - { path: 'spec.containers[*].image', match: '^docker\.io/', replace: registry.example.com/ }
    fromHost:
      storageclasses: { selector: { matchLabels: { shared: 'true' } } }
      ingressclasses: { selector: { matchLabels: { shared: 'true' } } }
    isolation:
      force:
        nodeSelector: { pool: tenants }
        tolerations: [{ key: tenants, operator: Exists, effect: NoSchedule }]
