#!/bin/bash
# Succeeds if this machine can host the node. Otherwise it prints why not. It needs no package, and changes nothing.
set -uo pipefail

no() {
  echo "$1"
  exit 1
}

[[ $(uname -s) == Linux ]] || no "it is not Linux"
((EUID == 0)) || no "this user is not root"
command -v apt-get >/dev/null || no "it is not Debian"
command -v micromamba >/dev/null || no "micromamba is not on PATH"
[[ -w /sys/fs/cgroup/memory/cgroup.procs ]] || no "it has no writable cgroup v1 hierarchy"
unshare --mount --pid --fork --mount-proc --net --cgroup --uts --ipc true 2>/dev/null || no "it allows no new namespaces"
grep -qw overlay /proc/filesystems || no "its kernel has no overlay file system loaded"
[[ -e /proc/sys/net/bridge ]] || no "its kernel has no br_netfilter loaded"
