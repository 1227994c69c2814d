#!/bin/bash
# The Debian packages that the node needs.
#
#   packages.sh check|install
set -euo pipefail

missing=()
for package in buildah busybox-static conntrack containerd containernetworking-plugins iproute2 iptables libcap2-bin \
  jq mmdebstrap nftables openssl runc; do
  [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

if [[ ${1:-} != install ]]; then
  echo "The node needs ${missing[*]}. Install them with: hack/node/packages.sh install" >&2
  exit 1
fi
apt-get -o Acquire::Retries=3 update -qq
DEBIAN_FRONTEND=noninteractive apt-get -o Acquire::Retries=3 install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
