# yaml-language-server: $schema=../schemas/config.json
# Keeps manifests applied in a tenant's cluster.
apiVersion: vcsync.io/v1alpha1
kind: Config
host:
  kubeconfig: host.kubeconfig
tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    preset: none
    bundles:
      - name: welcome
        source:
          inline:
            - apiVersion: v1
              kind: ConfigMap
              metadata: { name: welcome }
              data: { contact: platform team }
      - name: base
        namespace: kube-system
        source: { git: { url: ./manifests.git, ref: main, path: base } }
        pollInterval: 1m
        prune: true
        historyLimit: 5
        ignoreFields:
          - { kind: Deployment, name: coredns, fields: ['spec.template.spec.containers[*].resources'] }
