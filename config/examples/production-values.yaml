# Values of the Helm chart for one tenant in production. docs/guides/production-install.md has the steps.
#
#   helm install team-a config/chart -n team-a --wait -f production-values.yaml
#
# Back up this file, the Secret team-a-authority, etcd's PVC data-team-a-control-plane-0, and the tenant's own PVCs.

# CHANGE: the image that you built from the Dockerfile. Give each build a new tag.
image:
  repository: registry.example.com/vcsync
  tag: 0.1.0
# Pull Secrets for the chart's Pods, such as [{ name: registry }].
imagePullSecrets: []

# Two syncers. One writes and the other is ready to take over. Both answer `kubectl logs` and `kubectl exec`.
replicas: 2

# Create this PriorityClass before you install, and do not let tenants use it. The chart's Pods then have priority over
# the tenant's Pods, and do not count against quota.compute.
priorityClassName: vcsync-control-plane
# Use these two to keep the chart's Pods off the nodes that run tenants' Pods.
nodeSelector: {}
tolerations: []

tenant:
  # Pods, Services, PVCs, and the ConfigMaps and Secrets that they use.
  preset: workloads
  # The most data that the syncer caches for this tenant. Raise it together with the syncer's memory limit.
  limits: { bytes: 192Mi }
  toHost:
    # The tenant's own NetworkPolicies. They can narrow what networkPolicy below allows, and cannot widen it.
    networkpolicies: true
    # Before you turn on Ingresses, list the tenant's host names below.
    ingresses: false
  isolation:
    allow:
      # The host names that the tenant may claim, such as ['*.team-a.example.com']. An empty list allows none.
      hostnames: []
  fromHost:
    # The tenant sees and may name the host's StorageClasses that have this label. A PVC that names no class gets the
    # host's default class.
    storageclasses: { selector: { matchLabels: { shared: 'true' } } }

# Each syncer Pod serves /metrics on its port "metrics" (8080), and the NetworkPolicies leave that port open. With the
# Prometheus Operator, set podMonitor.enabled. config/monitoring has alerts and a dashboard.
syncer:
  logLevel: info
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# The control plane is one Pod. The tenant's API is down while that Pod restarts, but the tenant's Pods keep running.
controlPlane:
  # These two must match the host. An empty serviceCidr is detected at the first install. Set it if the host is IPv6 or
  # dual-stack, or has several Service CIDRs.
  serviceCidr: ''
  nodePortRange: 30000-32767
  # etcd's PVC. Neither value can change after the install.
  storage:
    size: 10Gi
    # CHANGE: a class with fast, encrypted disks that supports snapshots and expansion. Empty: the host's default class.
    className: ''
  # The images are pinned, so that a new chart does not change the tenant's Kubernetes version.
  # The requests are a starting point. Measure your tenant, and adjust them.
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    resources:
      requests: { cpu: 100m, memory: 256Mi }
      limits: { memory: 2Gi }
  apiServer:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    resources:
      requests: { cpu: 250m, memory: 768Mi }
      limits: { memory: 2Gi }
  controllerManager:
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    resources:
      requests: { cpu: 50m, memory: 192Mi }
      limits: { memory: 1Gi }

# CoreDNS runs as Pods of the tenant, so it counts against the quota.
dns:
  replicas: 2

quota:
  enabled: true
  # CHANGE: what the tenant's Pods may use in total.
  compute:
    pods: 100
    requests.cpu: 20
    requests.memory: 40Gi
    limits.memory: 80Gi
  # These count the chart's objects too, including etcd's PVC and the Secrets in which Helm stores its revisions.
  objects:
    services: 50
    services.nodeports: 0
    services.loadbalancers: 0
    persistentvolumeclaims: 20
    requests.storage: 200Gi
    # Each Pod that mounts a ServiceAccount token uses one Secret.
    secrets: 500
    configmaps: 500

# Defaults for containers that set no requests or no memory limit. Without them, the quota rejects such Pods.
limitRange:
  enabled: true
  container:
    defaultRequest: { cpu: 50m, memory: 64Mi }
    default: { memory: 512Mi }

# These policies have an effect only if the host's network plugin enforces them.
networkPolicy:
  enabled: true
  # CHANGE: the exceptions must cover the host's Pods, nodes, Services and API server.
  outside:
    - cidr: 0.0.0.0/0
      except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
  # Who else may connect to the tenant's Pods. For an ingress controller:
  #   - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ingress-nginx } } }]
  extraIngress: []
  # Where else the tenant's Pods and API server may connect. For a database at a private address:
  #   - { to: [{ ipBlock: { cidr: 10.20.0.5/32 } }], ports: [{ port: 5432 }] }
  extraEgress: []

# A snapshot each night. CHANGE: create the Secret as docs/guides/snapshots.md says, and then set the schedule.
snapshots:
  schedule: '' # such as '0 3 * * *'
  timeZone: Etc/UTC
  repository: snapshot-repository
  keep: 14

# `helm uninstall` deletes the tenant's Pods, and keeps every PVC and the certificate authorities.
uninstall:
  keepWorkloads: false
  deleteData: false
