#!/bin/bash
# Writes the node's keys and config files. up.sh calls it.
set -euo pipefail

work=$1
here=$(dirname "$(realpath "$0")")
source "$here/settings.sh"
pki=$work/pki

# certificate NAME SUBJECT OPTION...
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj "$2" \
    -keyout "$pki/$1.key" -out "$pki/$1.crt" "${@:3}" 2>>"$work/log/openssl.log"
}
signed=(-CA "$pki/ca.crt" -CAkey "$pki/ca.key" -addext basicConstraints=CA:FALSE)
certificate ca /CN=test-node
certificate admin /O=system:masters/CN=admin "${signed[@]}"
certificate server "/CN=$NODE" "${signed[@]}" \
  -addext "subjectAltName=IP:$NODE_IP,IP:$API_IP,DNS:kubernetes.default.svc,DNS:kubernetes.default.svc.cluster.local"
openssl genrsa -out "$pki/accounts.key" 2048

# Pods must not inherit the machine's resolver. Nothing listens here, so other names fail at once.
echo "nameserver $NODE_IP" >"$work/etc/resolv.conf"

# Every part of the host uses this one identity.
(
  umask 077
  cat >"$work/kubeconfig" <<E
apiVersion: v1
kind: Config
clusters: [{name: node, cluster: {server: "https://$NODE_IP:6443", certificate-authority: "$pki/ca.crt"}}]
users: [{name: admin, user: {client-certificate: "$pki/admin.crt", client-key: "$pki/admin.key"}}]
contexts: [{name: node, context: {cluster: node, user: admin}}]
current-context: node
E
)

cat >"$work/etc/audit.yaml" <<E
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"], verbs: [create, update, patch, delete, deletecollection]}]
E

cat >"$work/etc/containerd.toml" <<E
version = 2
# It would create /opt/containerd on the machine.
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  # A lower score would need CAP_SYS_RESOURCE.
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$work/etc/cni"
E

cat >"$work/etc/cni/10-bridge.conflist" <<E
{"cniVersion":"1.0.0","name":"pods","plugins":[
  {"type":"bridge","bridge":"cni0","isDefaultGateway":true,"hairpinMode":true,
   "ipam":{"type":"host-local","ranges":[[{"subnet":"$POD_CIDR"}]]}}]}
E

cat >"$work/etc/kubelet.yaml" <<E
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$pki/ca.crt"}}
tlsCertFile: $pki/server.crt
tlsPrivateKeyFile: $pki/server.key
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
# Checks the kernel's tunables, and never writes them.
protectKernelDefaults: true
oomScoreAdj: $(cat /proc/self/oom_score_adj)
maxOpenFiles: $(ulimit -Hn)
clusterDNS: [$DNS_IP]
clusterDomain: cluster.local
resolvConf: $work/etc/resolv.conf
volumePluginDir: /var/lib/kubelet/volumeplugins
# The disk is shared, and a collected image could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
E

cat >"$work/etc/kube-proxy.yaml" <<E
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: "$work/kubeconfig"}
mode: iptables
clusterCIDR: $POD_CIDR
oomScoreAdj: $(cat /proc/self/oom_score_adj)
# The table's size is the whole machine's.
conntrack: {maxPerCore: 0}
E

cat >"$work/etc/coredns.yaml" <<E
apiVersion: v1
kind: ServiceAccount
metadata: {name: coredns, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: coredns}
rules:
- {apiGroups: [""], resources: [endpoints, services, pods, namespaces], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: coredns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: coredns}
subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: |
    .:53 {
      errors
      ready
      kubernetes cluster.local in-addr.arpa
    }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      serviceAccountName: coredns
      dnsPolicy: Default
      containers:
      - name: coredns
        image: $(grep -oP 'image: \K\S+/coredns:\S+' "$here/../../config/chart/values.yaml")
        args: [-conf, /etc/coredns/Corefile]
        readinessProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1, timeoutSeconds: 10}
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: coredns}}]
---
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec:
  clusterIP: $DNS_IP
  selector: {k8s-app: kube-dns}
  ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]
E
