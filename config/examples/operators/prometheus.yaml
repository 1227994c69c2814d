# Chart values: the host's Prometheus scrapes what the tenant's ServiceMonitors and PodMonitors select
# (monitoring.coreos.com/v1). See docs/guides/host-operator.md.
tenant:
  toHost:
    servicemonitors.monitoring.coreos.com:
      # It then matches only the copies from the monitor's own namespace of this tenant.
      selectors: [spec.selector]
      references:
        - { path: 'spec.endpoints[*].authorization.credentials.name', resource: secrets }
        - { path: 'spec.endpoints[*].basicAuth.username.name', resource: secrets }
        - { path: 'spec.endpoints[*].basicAuth.password.name', resource: secrets }
        - { path: 'spec.endpoints[*].bearerTokenSecret.name', resource: secrets }
        - { path: 'spec.endpoints[*].tlsConfig.ca.secret.name', resource: secrets }
        - { path: 'spec.endpoints[*].tlsConfig.cert.secret.name', resource: secrets }
        - { path: 'spec.endpoints[*].tlsConfig.keySecret.name', resource: secrets }
        - { path: 'spec.endpoints[*].tlsConfig.ca.configMap.name', resource: configmaps }
        - { path: 'spec.endpoints[*].tlsConfig.cert.configMap.name', resource: configmaps }
      patches:
        # Remove it, so that the monitor looks only in its copy's namespace.
        - { path: spec.namespaceSelector, remove: true }
        # A scrape class can hold the credentials of Prometheus.
        - { path: spec.scrapeClass, remove: true }
        - { path: spec.sampleLimit, set: 10000 }
        # These name files in the Pod of Prometheus, such as its token, which it would send to the tenant.
        - { path: 'spec.endpoints[*].bearerTokenFile', remove: true }
        - { path: 'spec.endpoints[*].tlsConfig.caFile', remove: true }
        - { path: 'spec.endpoints[*].tlsConfig.certFile', remove: true }
        - { path: 'spec.endpoints[*].tlsConfig.keyFile', remove: true }
        # With these, Prometheus would connect to an address that the tenant chooses.
        - { path: 'spec.endpoints[*].relabelings', remove: true }
        - { path: 'spec.endpoints[*].oauth2', remove: true }
        - { path: 'spec.endpoints[*].proxyUrl', remove: true }
        - { path: 'spec.endpoints[*].proxyConnectHeader', remove: true }
        - { path: 'spec.endpoints[*].proxyFromEnvironment', remove: true }
        - { path: 'spec.endpoints[*].noProxy', remove: true }
        - { path: 'spec.endpoints[*].followRedirects', set: false }
        # With these, the tenant could write series with the labels of another namespace.
        - { path: 'spec.endpoints[*].metricRelabelings', remove: true }
        - { path: 'spec.endpoints[*].honorLabels', remove: true }
        - { path: spec.targetLabels, remove: true }
        - { path: spec.podTargetLabels, remove: true }
    podmonitors.monitoring.coreos.com:
      # It then matches only the copies from the monitor's own namespace of this tenant.
      selectors: [spec.selector]
      references:
        - { path: 'spec.podMetricsEndpoints[*].authorization.credentials.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].basicAuth.username.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].basicAuth.password.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].bearerTokenSecret.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].tlsConfig.ca.secret.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].tlsConfig.cert.secret.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].tlsConfig.keySecret.name', resource: secrets }
        - { path: 'spec.podMetricsEndpoints[*].tlsConfig.ca.configMap.name', resource: configmaps }
        - { path: 'spec.podMetricsEndpoints[*].tlsConfig.cert.configMap.name', resource: configmaps }
      patches:
        # Remove it, so that the monitor looks only in its copy's namespace.
        - { path: spec.namespaceSelector, remove: true }
        # A scrape class can hold the credentials of Prometheus.
        - { path: spec.scrapeClass, remove: true }
        - { path: spec.sampleLimit, set: 10000 }
        # With these, Prometheus would connect to an address that the tenant chooses.
        - { path: 'spec.podMetricsEndpoints[*].relabelings', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].oauth2', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].proxyUrl', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].proxyConnectHeader', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].proxyFromEnvironment', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].noProxy', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].followRedirects', set: false }
        # With these, the tenant could write series with the labels of another namespace.
        - { path: 'spec.podMetricsEndpoints[*].metricRelabelings', remove: true }
        - { path: 'spec.podMetricsEndpoints[*].honorLabels', remove: true }
        - { path: spec.podTargetLabels, remove: true }
rbac:
  extraRules:
    - apiGroups: [monitoring.coreos.com]
      resources: [servicemonitors, podmonitors]
      verbs: [create, delete, get, list, patch, watch]
  extraClusterRules:
    - apiGroups: [apiextensions.k8s.io]
      resources: [customresourcedefinitions]
      resourceNames: [servicemonitors.monitoring.coreos.com, podmonitors.monitoring.coreos.com]
      verbs: [get, list, watch]
