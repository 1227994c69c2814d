# What the node's scripts share. The caller has set $work.
NODE=node1
NODE_IP=10.200.0.1
POD_CIDR=10.244.0.0/24
# No cluster's default, so that the chart has to find it out.
SERVICE_CIDR=10.112.16.0/20
API_IP=10.112.16.1
DNS_IP=10.112.16.10
export PATH=$work/bin:/usr/sbin:/usr/bin:/sbin:/bin

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# await WHAT COMMAND...: tries COMMAND until it succeeds.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || die "gave up waiting for $what; see $work/log"
    sleep 0.5
  done
}
