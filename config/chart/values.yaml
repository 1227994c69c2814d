# docs/installing.md describes every value.

# false renders nothing. A parent chart can name this value in the condition of its dependency.
enabled: true
# Takes the place of the release's name, as when a parent chart has this chart twice. It cannot change later.
fullnameOverride: ''

# vcsync's own image. None is published: build the Dockerfile and push it where the host can pull it.
image:
  repository: vcsync
  # Empty: the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any keys of a tenant in vcsync's config file. The chart sets hostNamespace and, with a control plane, kubeconfig,
# apiService and gateway.
tenant:
  # Its identity. Empty: the release's name. It cannot change later.
  name: ''
  preset: workloads
  # What fits the syncer's memory limit. Raise the two together.
  limits: { bytes: 192Mi }
replaceRules: []
immutableFields: []

# A Job that fails an upgrade whose config the syncer would reject.
configCheck:
  enabled: true

# Syncers. One leads, and all answer logs and exec.
replicas: 1
syncer:
  logLevel: info
  # With no control plane: a Secret whose key `kubeconfig` reaches the tenant's cluster.
  kubeconfigSecret: ''
  # With no control plane: a Secret with tls.crt, tls.key and ca.crt, for tenant.gateway.address.
  gatewaySecret: ''
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

controlPlane:
  # false installs the syncer alone, for a cluster that exists.
  enabled: true
  # The host's range of Service addresses. Empty: it is found out at the first install.
  serviceCidr: ''
  nodePortRange: 30000-32767
  # Where users reach the API server, such as https://team-a.example.com. Empty: vcsync connect finds a way.
  url: ''
  # Further DNS names and IP addresses for its certificate.
  extraNames: []
  service:
    type: ClusterIP
    # Empty or 0: the host picks.
    clusterIP: ''
    nodePort: 0
    annotations: {}
  storage:
    size: 5Gi
    # Empty: the host's default class.
    className: ''
  extraVolumes: []
  etcd:
    image: registry.k8s.io/etcd:3.6.5-0
    extraArgs: []
    resources:
      requests: { cpu: 50m, memory: 128Mi }
      limits: { memory: 2Gi }
  apiServer:
    image: registry.k8s.io/kube-apiserver:v1.34.3
    extraArgs: []
    extraVolumeMounts: []
    resources:
      requests: { cpu: 100m, memory: 384Mi }
      limits: { memory: 2Gi }
  controllerManager:
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    extraArgs: []
    resources:
      requests: { cpu: 25m, memory: 96Mi }
      limits: { memory: 1Gi }

certificates:
  # Each is renewed when two thirds of this have passed.
  lifetimeDays: 365
  resources:
    requests: { cpu: 5m, memory: 64Mi }
    limits: { memory: 256Mi }

# CoreDNS, as a bundle in the tenant's cluster. It needs the chart's control plane.
dns:
  enabled: true
  image: registry.k8s.io/coredns/coredns:v1.12.1
  replicas: 1
  resources:
    requests: { cpu: 20m, memory: 64Mi }
    limits: { memory: 256Mi }

# For the chart's own Pods, not the tenant's.
priorityClassName: ''
nodeSelector: {}
tolerations: []
podAnnotations: {}
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
# true leaves those three IDs out, for a host that assigns them. auto does so on OpenShift, unless you have changed them.
omitUserIds: auto

rbac:
  # true creates only the roles that a user with the admin role of the namespace may create. Helm prints the others.
  namespaceAdmin: false
  # false leaves out every right outside the release's namespace.
  clusterWide: true
  # For custom resources, whose rights the chart cannot know. `vcsync rbac` prints them.
  extraRules: []
  extraClusterRules: []

quota:
  enabled: false
  # With priorityClassName set, the chart's own Pods do not count.
  compute:
    pods: 50
    requests.cpu: 10
    requests.memory: 20Gi
    limits.memory: 40Gi
  objects:
    services: 50
    services.nodeports: 0
    services.loadbalancers: 0
    persistentvolumeclaims: 20
    requests.storage: 100Gi
    secrets: 500
    configmaps: 500

# A quota on CPU or memory needs this, or every Pod without requests is refused.
limitRange:
  enabled: false
  container:
    defaultRequest: { cpu: 50m, memory: 64Mi }
    default: { memory: 512Mi }

networkPolicy:
  enabled: false
  # What lies outside the fence and may be reached. The exceptions must cover the host's Pods, nodes and Services.
  outside:
    - cidr: 0.0.0.0/0
      except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
  # Further rules for the tenant's Pods, such as one that lets an ingress controller in.
  extraIngress: []
  extraEgress: []

# What `helm uninstall` does besides removing the chart's objects. Both need the chart's control plane.
uninstall:
  # true leaves the tenant's Pods running on the host, with no quota and no network policy.
  keepWorkloads: false
  # true also deletes the tenant's claims, etcd's claim and the certificate authorities.
  deleteData: false
