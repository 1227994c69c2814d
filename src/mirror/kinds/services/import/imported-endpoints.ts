// The EndpointSlices of an imported Service. They hold the host Service's cluster IPs or, if it is headless, its
// endpoints. They exist only while the import does, so they never add addresses to a tenant's own Service.
import { isIP } from 'node:net';
import { listAt, objectAt, textAt, type JsonObject } from '../../../../json/value.js';
import { apiVersionOf, type KubeObject, type ObjectName } from '../../../../kube/object.js';
import type { Translate } from '../../../kind.js';
import { ENDPOINT_SLICES, SERVICES } from '../../../resources.js';
import type { SyncContext } from '../../../sync-context.js';
import { MANAGED_BY, SERVICE_NAME } from '../endpoints.js';
import { addressesOf, addressOf } from '../service-fields.js';
import { clientPortsOf } from './imported-services.js';

export const IP_FAMILIES = ['IPv4', 'IPv6'] as const;

/** Returns a host Service and its import, if the import exists and is headless. */
function findHeadlessImport(
  { cache }: SyncContext,
  importId: string,
  hostName: ObjectName,
): { source: KubeObject; copy: KubeObject } | undefined {
  const { source, copy } = cache.counterpartOfImport(importId, hostName) ?? {};
  return source && copy && addressOf(copy) === 'None' ? { source, copy } : undefined;
}

/** The owner reference lets the tenant's cluster delete the EndpointSlice with the import, even without a mapping. */
function sliceOf(service: KubeObject, { namespace, name }: ObjectName, content: JsonObject): KubeObject {
  const owner = { apiVersion: 'v1', kind: SERVICES.kind, name: service.metadata.name, uid: service.metadata.uid ?? '' };
  return {
    apiVersion: apiVersionOf(ENDPOINT_SLICES),
    kind: ENDPOINT_SLICES.kind,
    metadata: {
      namespace,
      name,
      labels: { [SERVICE_NAME]: owner.name, [MANAGED_BY]: 'vcsync.io' },
      ownerReferences: [owner],
    },
    ...content,
  };
}

/** Translates a host Service to an EndpointSlice whose one endpoint is its cluster IP of this family. */
export function clusterIpSlice(importId: string, addressType: (typeof IP_FAMILIES)[number]): Translate {
  return ({ metadata }, context) => {
    const { source } = context;
    const address = addressesOf(source).find((ip) => `IPv${isIP(ip)}` === addressType);
    const found = address === undefined ? undefined : findHeadlessImport(context, importId, source.metadata);
    if (!found) return undefined;
    const endpoints = [{ addresses: [address ?? ''], conditions: { ready: true } }];
    return sliceOf(found.copy, metadata, { addressType, endpoints, ports: clientPortsOf(source) });
  };
}

/** Translates an EndpointSlice of a headless host Service. The names of the host's Pods and nodes are left out. */
export function headlessSlice(importId: string): Translate {
  return ({ metadata }, context) => {
    const { source } = context;
    const name = textAt(source.metadata.labels, SERVICE_NAME) ?? '';
    const found = findHeadlessImport(context, importId, { namespace: source.metadata.namespace, name });
    // Kubernetes ignores an EndpointSlice of the type FQDN.
    if (!found || addressOf(found.source) !== 'None' || source.addressType === 'FQDN') return undefined;
    const endpoints = listAt(source, 'endpoints').map((endpoint) => {
      const { addresses, conditions, hostname } = objectAt(endpoint);
      return { addresses, conditions, hostname };
    });
    return sliceOf(found.copy, metadata, {
      addressType: source.addressType,
      endpoints,
      ports: listAt(source, 'ports'),
    });
  };
}
