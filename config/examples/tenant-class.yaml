# A class for teams' clusters. docs/guides/tenant-objects.md has the steps.
apiVersion: vcsync.io/v1alpha1
kind: TenantClass
metadata:
  name: standard
spec:
  # Only Tenants in these namespaces may use the class. Their owners must not be able to set this label.
  namespaceSelector:
    matchLabels: { example.com/tenants: standard }

  # Values of config/chart. production-values.yaml explains more of them.
  values:
    # The images are pinned, so that a new operator does not change the Kubernetes version of a Tenant that names none.
    controlPlane:
      apiServer: { image: 'registry.k8s.io/kube-apiserver:v1.34.3' }
      controllerManager: { image: 'registry.k8s.io/kube-controller-manager:v1.34.3' }
    quota: { enabled: true }
    limitRange: { enabled: true }
    networkPolicy: { enabled: true }
    # A snapshot each night. Each Tenant's namespace needs the Secret: see docs/guides/snapshots.md.
    # snapshots: { schedule: '0 3 * * *', repository: snapshot-repository, keep: 7 }

  # What a Tenant may set.
  allow:
    versions:
      '1.33':
        controlPlane:
          apiServer: { image: 'registry.k8s.io/kube-apiserver:v1.33.4' }
          controllerManager: { image: 'registry.k8s.io/kube-controller-manager:v1.33.4' }
      '1.34':
        controlPlane:
          apiServer: { image: 'registry.k8s.io/kube-apiserver:v1.34.3' }
          controllerManager: { image: 'registry.k8s.io/kube-controller-manager:v1.34.3' }
    sizes:
      # The chart's own Pods count towards the quota. With controlPlane.replicas: 3, this memory limit is too small.
      small:
        quota:
          compute: { pods: 20, requests.cpu: 4, requests.memory: 8Gi, limits.memory: 16Gi }
      large:
        replicas: 2
        quota:
          compute: { pods: 200, requests.cpu: 40, requests.memory: 80Gi, limits.memory: 160Gi }
    bundles:
      # CHANGE: repositories that can be read without credentials.
      urls: ['https://git.example.com/platform']

  rollout:
    maxConcurrent: 3
