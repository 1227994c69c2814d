#!/bin/bash
# Builds every image that the node needs into WORK/images, with no registry.
#
#   images.sh WORK
#
# vcsync's is built from the Dockerfile as it is, on stand-ins for its two base images. The control plane's are
# stand-ins too: the real programs under upstream's names, at upstream's paths and with its file capabilities.
# Needs WORK/bin and WORK/nodejs, which node.ts makes. A second run rebuilds only what has changed.
set -euo pipefail

work=$(realpath "${1:?usage: images.sh WORK}")
project=$(realpath "$(dirname "$0")/../..")
# Buildah's mounts must end with this script.
[[ ${2:-} == private ]] || exec unshare --mount --propagation private "$0" "$work" private

mkdir -p "$work"/{images,build}
export CONTAINERS_CONF=$work/build/containers.conf TMPDIR=$work/build
printf '[network]\nnetwork_config_dir = "%s"\n' "$work/build/cni" >"$CONTAINERS_CONF"
mount -t tmpfs tmpfs /var/lib/containers --mkdir
buildah() { command buildah --root "$work/build/storage" --runroot "$work/build/run" "$@"; }

# pack NAME IMAGE ENTRYPOINT_JSON: WORK/build/NAME as a one-layer image in WORK/images/NAME.tar.
pack() {
  local root=$work/build/$1 parts=$work/build/$1.parts
  mkdir -p "$parts"
  tar --xattrs --xattrs-include=security.capability -C "$root" -cf "$parts/layer.tar" .
  cat >"$parts/config.json" <<E
{"architecture":"$(dpkg --print-architecture)","os":"linux",
 "config":{"Env":["PATH=/usr/local/bin:/usr/bin:/bin"],"Entrypoint":$3},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$parts/layer.tar" | cut -c-64)"]}}
E
  echo "[{\"Config\":\"config.json\",\"RepoTags\":[\"$2\"],\"Layers\":[\"layer.tar\"]}]" >"$parts/manifest.json"
  tar -C "$parts" -cf "$work/images/$1.tar" manifest.json config.json layer.tar
  rm -r "$root" "$parts"
}

# stand_in PROGRAM PATH [CAPABILITIES]: takes the name that the chart's values have for that program's image.
stand_in() {
  local file=$work/build/$1$2 image
  # The chart derives the scheduler's image from the controller manager's.
  image=$(grep -m1 -oP "image: \K\S+/$1:\S+" <(sed 'p; s/kube-controller-manager/kube-scheduler/' "$project/config/chart/values.yaml"))
  install -D "$work/bin/$1" "$file"
  # Some builds need the dynamic loader, although ldd calls them static.
  { ldd "$file" /bin/true 2>/dev/null || true; } | grep -oP '\s\K/\S+' | sort -u | xargs cp -L --parents -t "$work/build/$1"
  [[ -z ${3:-} ]] || setcap "$3" "$file"
  pack "$1" "$image" "[\"$2\"]"
}

busybox_as() {
  local root=$work/build/$1
  install -D /bin/busybox "$root/bin/busybox"
  chroot "$root" /bin/busybox --install -s /bin
  install -d -m 1777 "$root/tmp"
  pack "$1" "localhost/$1:test" "$2"
}

# Debian with Node and a user 1000, and the same with micromamba. Both trust what this machine trusts while they build.
base_images() {
  local container root
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  mmdebstrap --quiet --variant=apt --skip=check/empty --dpkgopt=force-unsafe-io bookworm "$root"
  mkdir "$root/opt/node"
  cp -a "$work"/nodejs/{bin,lib} "$root/opt/node/"
  ln -s /opt/node/bin/{node,npm} "$root/usr/local/bin/"
  # This Node looks for OpenSSL's config where it was installed. That may be missing, but not forbidden.
  chmod 755 "$root/root"
  echo 'node:x:1000:1000::/home/node:/bin/sh' >>"$root/etc/passwd"
  printf 'cafile=/run/build-ca.crt\nregistry=%s\n' "$(npm config get registry)" >"$root/root/.npmrc"
  echo 'ssl_verify: /run/build-ca.crt' >"$root/root/.condarc"
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin --env HOME=/root "$container"
  buildah commit --quiet --rm "$container" localhost/node:test
  container=$(buildah from --pull-never localhost/node:test)
  buildah copy --quiet "$container" "$(realpath "$(command -v micromamba)")" /usr/local/bin/micromamba
  buildah commit --quiet --rm "$container" localhost/micromamba:test
}

stand_ins() {
  busybox_as busybox null
  busybox_as pause '["/bin/sleep","2147483647"]'
  stand_in etcd /usr/local/bin/etcd
  stand_in kube-apiserver /usr/local/bin/kube-apiserver cap_net_bind_service=+ep
  stand_in kube-controller-manager /usr/local/bin/kube-controller-manager
  stand_in kube-scheduler /usr/local/bin/kube-scheduler
  stand_in coredns /coredns cap_net_bind_service=+ep
}

[[ -e $work/images/coredns.tar ]] || stand_ins
buildah inspect --type image localhost/micromamba:test &>/dev/null || base_images
buildah build --isolation chroot --pull-never --layers --tag localhost/vcsync:test \
  --volume "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}:/run/build-ca.crt:ro" \
  --build-arg BASE_IMAGE=localhost/node:test --build-arg CONDA_IMAGE=localhost/micromamba:test "$project"
rm -f "$work/images/vcsync.tar"
buildah push --quiet localhost/vcsync:test "docker-archive:$work/images/vcsync.tar:localhost/vcsync:test"
