#!/bin/bash
# PID 1 of the node: builds its view of the machine, runs its daemons and reaps orphans. up.sh starts it.
set -euo pipefail

work=$1
source "$(dirname "$0")/settings.sh"
(($$ == 1)) || die "only up.sh may start this"

isolate() {
  local stat mount folder setting file
  # This is still the machine's /proc, so these are our PID outside, and our start time.
  read -ra stat </proc/self/stat
  echo "${stat[0]} ${stat[21]}" >"$work/pid"
  mount -t proc proc /proc
  hostname "$NODE"
  mount -t tmpfs -o mode=755 tmpfs /run
  # The kubelet and CNI have fixed paths in these two.
  mount --bind "$work/var/lib" /var/lib
  mount --bind "$work/var/log" /var/log
  # Named in our own /run, so it ends with us.
  ip netns add "$NODE"

  # A read-only /sys for the new network, whose cgroup roots are our own subtrees.
  mount --mkdir -t tmpfs -o mode=755 tmpfs /run/cgroup
  while read -r mount folder; do mount --mkdir --bind "$folder" "/run/cgroup/${mount##*/}"; done <"$work/cgroups"
  umount -R /sys/fs/cgroup
  nsenter --net="/run/netns/$NODE" mount -t sysfs -o ro sysfs /sys
  mount --move /run/cgroup /sys/fs/cgroup

  # /proc/sys is read-only but for net/. The kubelet is shown plain files with the values that it expects.
  mount --bind /proc/sys/net /proc/sys/net
  mount --rbind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$work/sysctl/$(basename "${setting%=*}")
    echo "${setting#*=}" >"$file"
    mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
  done
  # New peer groups: shared with Pods, and not with the machine.
  mount --make-rshared /
  exec nsenter --net="/run/netns/$NODE" "$0" "$work" serve
}

start() { "$@" >"$work/log/$1.log" 2>&1 & }

serve() {
  local pki=$work/pki
  export HOME=$work KUBECONFIG=$work/kubeconfig
  ip link set lo up
  # A bridge with no ports stands in for a dummy interface.
  ip link add node0 type bridge
  ip addr add "$NODE_IP/32" dev node0
  ip link set node0 up
  ip route add "$SERVICE_CIDR" dev node0
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
  touch "$work/isolated"

  start containerd --config "$work/etc/containerd.toml"
  start etcd --data-dir "$work/etcd" --unsafe-no-fsync --listen-peer-urls http://127.0.0.1:2380 \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address "$NODE_IP" --advertise-address "$NODE_IP" --secure-port 6443 \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
    --client-ca-file "$pki/ca.crt" --authorization-mode RBAC \
    --service-account-key-file "$pki/accounts.key" --service-account-signing-key-file "$pki/accounts.key" \
    --service-account-issuer https://kubernetes.default.svc.cluster.local --service-cluster-ip-range "$SERVICE_CIDR" \
    --kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
    --kubelet-certificate-authority "$pki/ca.crt" --kubelet-preferred-address-types InternalIP \
    --audit-policy-file "$work/etc/audit.yaml" --audit-log-path "$work/log/audit.log" --audit-log-maxsize 100000
  await "the API server" kubectl get --raw /readyz
  start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/accounts.key" \
    --flex-volume-plugin-dir /var/lib/kubelet/volumeplugins
  start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  start kubelet --kubeconfig "$KUBECONFIG" --config "$work/etc/kubelet.yaml" --node-ip "$NODE_IP"
  start kube-proxy --config "$work/etc/kube-proxy.yaml"
  wait
}

if [[ ${2:-} == serve ]]; then serve; else isolate; fi
