// The objects in the tenant's cluster that register the metrics API. Each is written as a JSON merge patch, so `null`
// means that a field must be absent. A list has every field that the API server would default.
import { isIPv6 } from 'node:net';
import type { JsonObject } from '../../json/value.js';
import {
  API_SERVICES,
  METRICS_API_SERVICE,
  METRICS_GROUP_VERSION,
  METRICS_KINDS,
  METRICS_SERVICE,
} from '../../kinds/metrics-api.js';
import type { ObjectName, Resource, StringMap } from '../../kube/object.js';
import { ENDPOINT_SLICES, ENDPOINTS, SERVICES } from '../../mirror/resources.js';

export interface RegistrationObject {
  readonly resource: Resource;
  readonly name: ObjectName;
  readonly labels?: StringMap;
}

const CLUSTER_ROLES: Resource = {
  group: 'rbac.authorization.k8s.io',
  version: 'v1',
  kind: 'ClusterRole',
  plural: 'clusterroles',
  namespaced: false,
};

export const API_SERVICE: RegistrationObject = { resource: API_SERVICES, name: METRICS_API_SERVICE };
export const SERVICE: RegistrationObject = { resource: SERVICES, name: METRICS_SERVICE };

/** Older API servers read the Endpoints, and newer ones the EndpointSlice. */
export const SERVICE_ENDPOINTS: RegistrationObject = {
  resource: ENDPOINTS,
  name: METRICS_SERVICE,
  labels: { 'endpointslice.kubernetes.io/skip-mirror': 'true' },
};

export const ENDPOINT_SLICE: RegistrationObject = {
  resource: ENDPOINT_SLICES,
  name: METRICS_SERVICE,
  labels: { 'kubernetes.io/service-name': METRICS_SERVICE.name, 'endpointslice.kubernetes.io/managed-by': 'vcsync.io' },
};

/** Lets the built-in roles `view`, `edit` and `admin` read metrics, as metrics-server's manifests do. */
export const READER_ROLE: RegistrationObject = {
  resource: CLUSTER_ROLES,
  name: { name: 'vcsync-metrics-reader' },
  labels: { 'rbac.authorization.k8s.io/aggregate-to-view': 'true' },
};

export const READER_RULES: JsonObject = {
  rules: [{ apiGroups: [METRICS_GROUP_VERSION.group], resources: Object.keys(METRICS_KINDS), verbs: ['get', 'list'] }],
};

const portsOf = (port: number): JsonObject[] => [{ name: 'https', protocol: 'TCP', port }];

/** Without `ca`, the API server does not verify the gateway's certificate. */
export function apiServiceFields(port: number, ca: string | undefined): JsonObject {
  return {
    spec: {
      ...METRICS_GROUP_VERSION,
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { ...METRICS_SERVICE, port },
      caBundle: ca === undefined ? null : Buffer.from(ca).toString('base64'),
      insecureSkipTLSVerify: ca === undefined ? true : null,
    },
  };
}

/** Without `externalName`, the Service is headless. Neither form takes an address from the host's Service range. */
export function serviceFields(port: number, externalName: string | undefined): JsonObject {
  const form: JsonObject =
    externalName === undefined
      ? { type: 'ClusterIP', clusterIP: 'None', externalName: null }
      : {
          type: 'ExternalName',
          externalName,
          clusterIP: null,
          clusterIPs: null,
          ipFamilies: null,
          ipFamilyPolicy: null,
        };
  return { spec: { ...form, selector: null, ports: portsOf(port).map((one) => ({ ...one, targetPort: port })) } };
}

export function endpointsFields(port: number, ip: string): JsonObject {
  return { subsets: [{ addresses: [{ ip }], ports: portsOf(port) }] };
}

export function endpointSliceFields(port: number, ip: string): JsonObject {
  return {
    addressType: isIPv6(ip) ? 'IPv6' : 'IPv4',
    endpoints: [{ addresses: [ip], conditions: { ready: true } }],
    ports: portsOf(port),
  };
}
