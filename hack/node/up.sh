#!/bin/bash
# Starts a one-node Kubernetes cluster that runs real Pods. Finish with down.sh, also after a failed start.
#
#   up.sh WORK
#   WORK/enter kubectl get pods -A
#
# WORK holds bin/ and images/, which node.ts makes, and must not be under /run, /var/lib or /var/log. The node has
# its own network, with no link out, and its own mount, PID, cgroup, UTS and IPC namespaces. That protects the machine
# from accidents, not from hostile Pods.
set -euo pipefail

work=$(realpath "${1:?usage: up.sh WORK}")
here=$(dirname "$(realpath "$0")")
source "$here/settings.sh"

# One new cgroup in each hierarchy, below the caller's, so that the caller's limits still hold.
make_cgroups() {
  local controllers path mount folder
  while IFS=: read -r _ controllers path; do
    mount=/sys/fs/cgroup/${controllers#name=}
    [[ $controllers ]] || mount=/sys/fs/cgroup/unified
    [[ -e $mount/cgroup.procs ]] || continue
    folder=$mount${path%/}/vcsync-node-$$
    mkdir "$folder"
    echo "$mount $folder" >>"$work/cgroups"
    # By default all the node's programs together would get the CPU time of one process.
    [[ ! -e $folder/cpu.shares ]] || echo 8192 >"$folder/cpu.shares"
    # A new cpuset has no CPUs and no memory.
    if [[ -e $folder/cpuset.mems ]]; then
      cat "$folder/../cpuset.cpus" >"$folder/cpuset.cpus"
      cat "$folder/../cpuset.mems" >"$folder/cpuset.mems"
    fi
  done </proc/self/cgroup
}

write_enter() {
  cat >"$work/enter" <<E
#!/bin/bash
# Runs a command inside the node.
set -e
read -r pid started <"$work/pid"
[[ \$(cut -d' ' -f22 "/proc/\$pid/stat") == "\$started" ]] || { echo "the node is not running" >&2; exit 1; }
exec nsenter -t "\$pid" -m -n -p -u -i --wdns="\$PWD" env PATH="$work/bin:\$PATH" KUBECONFIG="$work/kubeconfig" \\
  KUBECACHEDIR="$work/kube-cache" "\$@"
E
  chmod +x "$work/enter"
}

# There is no provisioner, so the default class draws on folders that are made beforehand.
volumes() {
  cat <<E
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
E
  for index in {1..60}; do
    mkdir -p "$work/volumes/$index"
    cat <<E
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-$index}
spec:
  storageClassName: local
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  local: {path: "$work/volumes/$index"}
  nodeAffinity:
    required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [$NODE]}]}]}
E
  done
}

[[ ! -e $work/pki ]] || die "$work has had a node already"
mkdir -p "$work"/{etc/cni,log,sysctl,var/lib,var/log}
mkdir -m 700 "$work/pki"
"$here/configure.sh" "$work"
write_enter
make_cgroups
(
  while read -r _ folder; do echo $BASHPID >"$folder/cgroup.procs"; done <"$work/cgroups"
  exec env -i setsid unshare --mount --propagation private --pid --fork --cgroup --uts --ipc "$here/init.sh" "$work"
) </dev/null >"$work/log/init.log" 2>&1 &

inside=$work/enter
await "the namespaces" test -e "$work/isolated"
await containerd "$inside" ctr version
for image in "$work"/images/*.tar; do "$inside" ctr -n k8s.io images import "$image" >/dev/null; done
await "the node" "$inside" kubectl wait --for=condition=Ready "node/$NODE" --timeout=5s
await "the controller manager" "$inside" kubectl get serviceaccount default
{ cat "$work/etc/coredns.yaml"; echo ---; volumes; } | "$inside" kubectl create -f - >/dev/null
await "cluster DNS" "$inside" busybox nslookup -type=a kubernetes.default.svc.cluster.local "$DNS_IP"
