import type { Resource } from '../kube/object.js';

export { EVENTS } from '../converge/report/events.js';
export { NAMESPACES } from '../kube/namespaces.js';

function of(apiVersion: string, kind: string, plural: string, scope: 'namespaced' | 'cluster'): Resource {
  const [version = '', group = ''] = apiVersion.split('/').reverse();
  return { group, version, kind, plural, namespaced: scope === 'namespaced' };
}

export const PERSISTENT_VOLUME_CLAIMS = of('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims', 'namespaced');
export const CONFIG_MAPS = of('v1', 'ConfigMap', 'configmaps', 'namespaced');
export const ENDPOINTS = of('v1', 'Endpoints', 'endpoints', 'namespaced');
export const NODES = of('v1', 'Node', 'nodes', 'cluster');
export const PODS = of('v1', 'Pod', 'pods', 'namespaced');
export const SERVICE_ACCOUNTS = of('v1', 'ServiceAccount', 'serviceaccounts', 'namespaced');
export const SERVICES = of('v1', 'Service', 'services', 'namespaced');
export const PERSISTENT_VOLUMES = of('v1', 'PersistentVolume', 'persistentvolumes', 'cluster');

export const POD_DISRUPTION_BUDGETS = of('policy/v1', 'PodDisruptionBudget', 'poddisruptionbudgets', 'namespaced');
export const CSI_STORAGE_CAPACITIES = of(
  'storage.k8s.io/v1',
  'CSIStorageCapacity',
  'csistoragecapacities',
  'namespaced',
);
export const CSI_DRIVERS = of('storage.k8s.io/v1', 'CSIDriver', 'csidrivers', 'cluster');
export const CSI_NODES = of('storage.k8s.io/v1', 'CSINode', 'csinodes', 'cluster');
export const ENDPOINT_SLICES = of('discovery.k8s.io/v1', 'EndpointSlice', 'endpointslices', 'namespaced');
export const INGRESS_CLASSES = of('networking.k8s.io/v1', 'IngressClass', 'ingressclasses', 'cluster');
export const INGRESSES = of('networking.k8s.io/v1', 'Ingress', 'ingresses', 'namespaced');
export const LEASES = of('coordination.k8s.io/v1', 'Lease', 'leases', 'namespaced');
export const NETWORK_POLICIES = of('networking.k8s.io/v1', 'NetworkPolicy', 'networkpolicies', 'namespaced');
export const POD_METRICS = of('metrics.k8s.io/v1beta1', 'PodMetrics', 'pods', 'namespaced');
export const PRIORITY_CLASSES = of('scheduling.k8s.io/v1', 'PriorityClass', 'priorityclasses', 'cluster');
export const RUNTIME_CLASSES = of('node.k8s.io/v1', 'RuntimeClass', 'runtimeclasses', 'cluster');
export const STORAGE_CLASSES = of('storage.k8s.io/v1', 'StorageClass', 'storageclasses', 'cluster');

export const GATEWAY_CLASSES = of('gateway.networking.k8s.io/v1', 'GatewayClass', 'gatewayclasses', 'cluster');
export const GATEWAYS = of('gateway.networking.k8s.io/v1', 'Gateway', 'gateways', 'namespaced');
