# yaml-language-server: $schema=../schemas/config.json
# Feeds the shared StorageClasses of one ordinary cluster to three others, under the same names.
apiVersion: vcsync.io/v1alpha1
kind: Config
tenants:
  - name: to-east
    host: { kubeconfig: east.kubeconfig }
    <<: &source
      kubeconfig: source.kubeconfig
      hostNamespace: kube-system # holds only vcsync's record, since classes have no namespace
      preset: none
      toHost:
        storageclasses:
          selector: { matchLabels: { shared: 'true' } }
          naming: keep
          adopt: ifEqual
  - name: to-west
    host: { kubeconfig: west.kubeconfig }
    <<: *source
  - name: to-south
    host: { kubeconfig: south.kubeconfig }
    <<: *source
replaceRules:
  # A class's parameters cannot change in place. Volumes that exist are not affected by a replace.
  - match: { kind: StorageClass }
    strategy: recreate
