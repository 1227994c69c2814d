ARG BASE_IMAGE=node:24-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /build
COPY package.json package-lock.json ./
RUN npm ci --include=dev --ignore-scripts
COPY tsconfig.json ./
COPY hack/build.js hack/
COPY src src
RUN npm run build

# The bundle holds its dependencies, so the image needs no node_modules.
FROM ${BASE_IMAGE}
WORKDIR /app
COPY --from=build /build/package.json ./
COPY --from=build /build/dist dist
USER 1000:1000
ENTRYPOINT ["node", "/app/dist/vcsync.js"]
CMD ["run", "-c", "/etc/vcsync/config.yaml"]
