// How to recognize the objects that connect a tenant's API server to the gateway's metrics API. The names and the label
// are a stored format.
import { at, textAt } from '../json/value.js';
import type { KubeObject, Resource } from '../kube/object.js';

export const METRICS_GROUP_VERSION = { group: 'metrics.k8s.io', version: 'v1beta1' };
export const METRICS_API_VERSION = 'metrics.k8s.io/v1beta1';
export const METRICS_KINDS = { nodes: 'NodeMetrics', pods: 'PodMetrics' } as const;

export const API_SERVICES: Resource = {
  group: 'apiregistration.k8s.io',
  version: 'v1',
  kind: 'APIService',
  plural: 'apiservices',
  namespaced: false,
};

export const METRICS_API_SERVICE = { name: 'v1beta1.metrics.k8s.io' };
export const METRICS_SERVICE = { namespace: 'kube-system', name: 'vcsync-metrics' };
/** The name that an API server expects in the certificate of the server behind the APIService. */
export const METRICS_SERVER_NAME = `${METRICS_SERVICE.name}.${METRICS_SERVICE.namespace}.svc`;
/** Its value is the name of the tenant whose gateway serves the metrics. */
export const METRICS_LABEL = 'vcsync.io/metrics-of';

export const metricsTenantOf = (object: KubeObject): string | undefined =>
  textAt(object.metadata.labels, METRICS_LABEL);

/** The label alone is no proof, because it stays when someone applies another server's manifest over the APIService. */
export function isGatewayApiService(apiService: KubeObject): boolean {
  return (
    metricsTenantOf(apiService) !== undefined &&
    textAt(apiService, 'spec', 'service', 'namespace') === METRICS_SERVICE.namespace &&
    textAt(apiService, 'spec', 'service', 'name') === METRICS_SERVICE.name
  );
}

/** A Service with a cluster IP never counts, so a tenant cannot use the label to keep an address that the host lacks. */
export function isMetricsService(service: KubeObject): boolean {
  const { namespace, name } = service.metadata;
  return (
    name === METRICS_SERVICE.name &&
    namespace === METRICS_SERVICE.namespace &&
    metricsTenantOf(service) !== undefined &&
    at(service, 'spec', 'selector') === undefined &&
    (textAt(service, 'spec', 'clusterIP') ?? 'None') === 'None'
  );
}
