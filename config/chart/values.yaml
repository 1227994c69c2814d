# docs/reference/chart-values.md lists every value.
# "npm run docs" writes the comments of this file from the descriptions in hack/chart-values.ts.

# `false` renders nothing. A parent chart can use this value as the condition of its dependency.
enabled: true
# Replaces the release's name, for example if a parent chart includes this chart twice. It cannot change later.
fullnameOverride: ''

# vcsync's image. None is published, so build the Dockerfile and push the image to a registry that the host can
# reach.
image:
  # The image's repository.
  repository: vcsync
  # The image's tag. If empty, the chart's `appVersion`.
  tag: ''
  # The image's pull policy.
  pullPolicy: IfNotPresent
# Pull Secrets for the chart's Pods except CoreDNS, each as `{ name: SECRET }`.
imagePullSecrets: []

# Any keys of a tenant in vcsync's config file. The chart sets `hostNamespace`, `kubeconfig` and, with a control
# plane, `apiService` and `gateway`.
tenant:
  # The tenant's name. If empty, the release's name. It cannot change later.
  name: ''
  # `workloads` mirrors Pods and what they need. `none` mirrors only what `toHost` lists.
  preset: workloads
  # Limits on the tenant's cached objects. The default fits the syncer's memory limit, so raise the two together.
  limits: { bytes: 192Mi }
# What to do when an immutable field differs. The first matching rule applies. With none, the object is blocked,
# unless its source was re-created.
replaceRules: []
# Immutable fields in addition to those that vcsync knows.
immutableFields: []

# A Job that fails an upgrade if the syncer would reject the new config.
configCheck:
  # `false` skips the check.
  enabled: true

# Scales every workload of the release to 0. `vcsync sleep` then deletes the Pods of the tenant.
sleep: false
# The number of syncer Pods. One is the leader, and all serve logs and exec.
replicas: 1
# The container that runs `vcsync run`.
syncer:
  # The lowest level that is logged.
  logLevel: info
  # Without a control plane: a Secret whose key `kubeconfig` gives access to the tenant cluster.
  kubeconfigSecret: ''
  # Without a control plane: a Secret with `tls.crt`, `tls.key` and `ca.crt`, valid for `tenant.gateway.address`.
  gatewaySecret: ''
  # The container's resource requests and limits.
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }
  # Additional environment variables.
  extraEnv: []
  # Additional volumes, for example with a bundle's git credentials.
  extraVolumes: []
  # Mounts for `syncer.extraVolumes`. Under `tenant`, name their files by absolute paths.
  extraVolumeMounts: []

# The tenant's etcd, kube-apiserver and kube-controller-manager, in one Pod for each replica.
controlPlane:
  # `false` installs the syncer alone, for a tenant cluster that already exists.
  enabled: true
  # The number of control-plane Pods, 1 or 3. It can change later only with an external etcd.
  replicas: 1
  # The host's Service CIDR. If empty, the first install detects it.
  serviceCidr: ''
  # The range of node ports. It must be the same as the host's.
  nodePortRange: 30000-32767
  # The URL at which users reach the API server. If empty, the host name of the Ingress or the TLSRoute, or else
  # `vcsync connect` finds an address.
  url: ''
  # Additional DNS names and IP addresses for the API server's certificate.
  extraNames: []
  # The Service in front of the tenant's API server.
  service:
    # The Service's type.
    type: ClusterIP
    # A fixed cluster IP. If empty, the host assigns one.
    clusterIP: ''
    # A fixed node port. If 0, the host assigns one.
    nodePort: 0
    # The Service's annotations.
    annotations: {}
  # An Ingress for the tenant's API. Its controller must pass TLS through.
  ingress:
    # Creates the Ingress.
    enabled: false
    # The DNS name. It is added to the API server's certificate, and is the default of `controlPlane.url`.
    host: ''
    # The IngressClass. If empty, the host's default class.
    className: ''
    # Annotations. The chart adds ingress-nginx's annotation for TLS passthrough.
    annotations: {}
  # A Gateway API TLSRoute for the tenant's API. The Gateway needs a listener with the TLS mode `Passthrough`.
  tlsRoute:
    # Creates the TLSRoute.
    enabled: false
    # The DNS name. It is added to the API server's certificate, and is the default of `controlPlane.url`.
    host: ''
    # The Gateways, each as `{ name, namespace, sectionName }`.
    parentRefs: []
    # The TLSRoute's `apiVersion`. If empty, the newest that the host serves, or else v1alpha2.
    apiVersion: ''
    # The TLSRoute's annotations.
    annotations: {}
  # etcd's PersistentVolumeClaim (PVC). These values cannot change later; edit the PVC itself instead.
  storage:
    # The size of the PVC.
    size: 5Gi
    # The StorageClass of the PVC. If empty, the host's default class.
    className: ''
  # Additional volumes of the control plane's Pod, which the API server can mount.
  extraVolumes: []
  # The etcd container.
  etcd:
    # The container image.
    image: registry.k8s.io/etcd:3.6.5-0
    # Additional command-line flags.
    extraArgs: []
    # The container's resource requests and limits.
    resources:
      requests: { cpu: 50m, memory: 128Mi }
      limits: { memory: 2Gi }
    # Shrinks etcd's file when most of it is unused, and clears a NOSPACE alarm. An external etcd is left alone.
    defragment: true
    # An etcd that you run, in place of the container and its PVC. You cannot switch to or from it later.
    external:
      # Its client URLs, each as `https://HOST:PORT`. If empty, the chart runs etcd.
      endpoints: []
      # A Secret with etcd's `ca.crt`, and the API server's client certificate as `tls.crt` and `tls.key`.
      secret: ''
      # The tenant's keys start with `PREFIX/NAMESPACE/NAME`. Give each host that shares the etcd its own.
      prefix: /vcsync
      # With `networkPolicy.enabled`: where etcd is, as NetworkPolicy peers. If empty, any address on the endpoints'
      # ports.
      networkPolicyPeers: []
  # The kube-apiserver container.
  apiServer:
    # The container image.
    image: registry.k8s.io/kube-apiserver:v1.34.3
    # Additional command-line flags.
    extraArgs: []
    # Mounts for `controlPlane.extraVolumes`.
    extraVolumeMounts: []
    # The container's resource requests and limits.
    resources:
      requests: { cpu: 100m, memory: 384Mi }
      limits: { memory: 2Gi }
  # The kube-controller-manager container.
  controllerManager:
    # The container image.
    image: registry.k8s.io/kube-controller-manager:v1.34.3
    # Additional command-line flags.
    extraArgs: []
    # The container's resource requests and limits.
    resources:
      requests: { cpu: 25m, memory: 96Mi }
      limits: { memory: 1Gi }
  # The kube-scheduler container. It runs only with `tenant.scheduling: tenant`.
  scheduler:
    # The container image. If empty, kube-scheduler from the controller manager's registry, with its tag.
    image: ''
    # Additional command-line flags.
    extraArgs: []
    # The container's resource requests and limits.
    resources:
      requests: { cpu: 25m, memory: 48Mi }
      limits: { memory: 512Mi }

# The Deployment that creates and renews the certificates.
certificates:
  # How many days a certificate is valid. It is renewed when two thirds of them have passed.
  lifetimeDays: 365
  # The container's resource requests and limits.
  resources:
    requests: { cpu: 5m, memory: 64Mi }
    limits: { memory: 256Mi }

# CoreDNS, which the syncer applies as a bundle in the tenant cluster.
dns:
  # Installs CoreDNS. It needs the chart's control plane and the preset `workloads`.
  enabled: true
  # The container image.
  image: registry.k8s.io/coredns/coredns:v1.12.1
  # The number of CoreDNS Pods.
  replicas: 1
  # The container's resource requests and limits.
  resources:
    requests: { cpu: 20m, memory: 64Mi }
    limits: { memory: 256Mi }
  # Lines to add to the main server block of the Corefile, such as `log` or a `rewrite`. CoreDNS reloads them
  # without a restart.
  extraConfig: ''
  # Server blocks to add to the Corefile, such as one for a stub domain. Each must listen on port 1053, as in
  # `corp.example:1053 { … }`.
  extraServerBlocks: ''

# The PriorityClass of the chart's own Pods.
priorityClassName: ''
# The node selector of the chart's own Pods. For the tenant's Pods, use `tenant.isolation.force`.
nodeSelector: {}
# The tolerations of the chart's own Pods.
tolerations: []
# Annotations for the chart's own Pods.
podAnnotations: {}
# The user and groups of the chart's own Pods and of CoreDNS.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
# `true` lets the host assign `runAsUser`, `runAsGroup` and `fsGroup`. `auto` does so on OpenShift, unless you
# have changed them.
omitUserIds: auto

# The syncer's RBAC permissions on the host. Those for built-in kinds are derived from `tenant`.
rbac:
  # `true` creates only the Roles that a user with the `admin` role in the namespace may create. Helm prints the
  # others.
  namespaceAdmin: false
  # `false` grants no permission outside the release's namespace.
  clusterWide: true
  # Additional rules for the syncer's Role. Custom resources need them, and `vcsync rbac` prints them.
  extraRules: []
  # Additional rules for the syncer's ClusterRole.
  extraClusterRules: []

# ResourceQuotas for the release's namespace.
quota:
  # Creates the ResourceQuotas.
  enabled: false
  # Limits on Pods, CPU and memory. If `priorityClassName` is set, the chart's own Pods do not count.
  compute:
    pods: 50
    requests.cpu: 10
    requests.memory: 20Gi
    limits.memory: 40Gi
  # Limits on other objects and on storage.
  objects:
    services: 50
    services.nodeports: 0
    services.loadbalancers: 0
    persistentvolumeclaims: 20
    requests.storage: 100Gi
    secrets: 500
    configmaps: 500

# A LimitRange for the namespace. With a quota on CPU or memory and no LimitRange, the host rejects every Pod
# that has no requests.
limitRange:
  # Creates the LimitRange.
  enabled: false
  # The `default`, `defaultRequest`, `min`, `max` and `maxLimitRequestRatio` for containers.
  container:
    defaultRequest: { cpu: 50m, memory: 64Mi }
    default: { memory: 512Mi }

# NetworkPolicies that separate the tenant from the rest of the host.
networkPolicy:
  # Creates the NetworkPolicies.
  enabled: false
  # The external CIDRs that may be reached. `except` must cover the host's Pods, nodes and Services.
  outside:
    - cidr: 0.0.0.0/0
      except: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10, 169.254.0.0/16]
  # Additional ingress rules for the tenant's Pods, for example to admit an ingress controller.
  extraIngress: []
  # Additional egress rules for the tenant's Pods.
  extraEgress: []
  # For each imported `HOST-NAMESPACE/NAME`: the `podSelector` and `ports` of its Pods, or `false` for no rule. By
  # default, Helm reads them from the Service.
  importedServices: {}

# A PodMonitor of the Prometheus Operator for the syncer's metrics.
podMonitor:
  # Creates the PodMonitor.
  enabled: false
  # The labels that the `podMonitorSelector` of your Prometheus requires.
  labels: {}
  # The time between scrapes, such as `30s`. If empty, Prometheus' default.
  interval: ''

# A CronJob that runs `vcsync snapshot create`. It needs the chart's control plane.
snapshots:
  # A cron schedule, such as `'0 3 * * *'`. If empty, there is no CronJob.
  schedule: ''
  # The schedule's time zone, such as `Europe/Berlin`. If empty, that of the host's controller manager.
  timeZone: ''
  # A Secret in the release's namespace with restic's environment variables. A schedule needs it.
  repository: ''
  # How many of the release's newest snapshots are kept. At least 1.
  keep: 7
  # `true` stops the tenant's Pods during each snapshot, which makes its volumes consistent.
  quiesce: false
  # How long one attempt at a snapshot may take.
  timeout: 1h
  # The age of the newest snapshot at which an alert fires. Set it to more than the time between two snapshots.
  maxAge: 26h
  # The container's resource requests and limits.
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 512Mi }

# What `helm uninstall` does besides removing the chart's objects. Both values need the chart's control plane.
uninstall:
  # `true` leaves the tenant's Pods running on the host, with no quota and no NetworkPolicy.
  keepWorkloads: false
  # `true` also deletes the tenant's PVCs, etcd's PVC and the certificate authorities.
  deleteData: false
