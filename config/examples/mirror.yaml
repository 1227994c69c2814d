# yaml-language-server: $schema=../schemas/config.json
# Mirrors all of a tenant's StorageClasses, ConfigMaps and Secrets to a host.
apiVersion: vcsync.io/v1alpha1
kind: Config
host:
  kubeconfig: host.kubeconfig
listen: 127.0.0.1:8080
tenants:
  - name: team-a
    kubeconfig: team-a.kubeconfig
    hostNamespace: team-a
    preset: none
    toHost:
      storageclasses: {}
      configmaps: { all: true }
      secrets: { all: true }
