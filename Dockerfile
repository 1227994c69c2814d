# Any Debian image with Node 20.19 or later, and a user 1000.
ARG BASE_IMAGE=node:24-slim
# Any image with micromamba. It is used only to fetch Helm, kustomize and restic.
ARG CONDA_IMAGE=mambaorg/micromamba:2

# Debian lacks the first two, and its restic is too old. These are the static builds that the tests run.
FROM ${CONDA_IMAGE} AS tools
USER root
RUN micromamba create --yes --quiet --prefix /tools --override-channels --channel conda-forge \
      kubernetes-helm=4.2.0 kustomize=5.8.1 restic=0.18.1 \
 && micromamba clean --all --force-pkgs-dirs --yes --quiet

FROM ${BASE_IMAGE} AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY hack/*.js hack/
COPY src src
RUN npm run build

FROM ${BASE_IMAGE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git libnss-wrapper openssh-client tini \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
 && ln -s /app/dist/vcsync.js /usr/local/bin/vcsync
# ssh refuses to run as a user who is not in /etc/passwd, as on a host that assigns UIDs. This gives it such an entry.
RUN printf '%s\n' '#!/bin/sh' \
      'if ! getent passwd "$(id -u)" >/dev/null; then' \
      '  export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD="/tmp/passwd-$(id -u)" NSS_WRAPPER_GROUP=/etc/group' \
      '  echo "vcsync:x:$(id -u):$(id -g)::/tmp:/bin/sh" >"$NSS_WRAPPER_PASSWD.$$"' \
      '  mv "$NSS_WRAPPER_PASSWD.$$" "$NSS_WRAPPER_PASSWD"' \
      'fi' \
      'exec /usr/bin/ssh "$@"' >/usr/local/bin/ssh \
 && chmod 755 /usr/local/bin/ssh
COPY --from=tools /tools/bin/helm /tools/bin/kustomize /tools/bin/restic /usr/local/bin/
WORKDIR /app
# The bundle holds its dependencies, so the image needs no node_modules.
COPY --from=build /build/package.json ./
COPY --from=build /build/dist dist
# The operator renders this chart for each Tenant.
COPY config/chart config/chart
# Only /tmp is written, and only for bundles from git or from chart repositories.
ENV HOME=/tmp
USER 1000:1000
# Node as process 1 would never reap the helpers of a git that it has had to kill.
ENTRYPOINT ["tini", "--", "vcsync"]
CMD ["run", "-c", "/etc/vcsync/config.yaml"]
