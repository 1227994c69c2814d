// Builds the status of a Node in the tenant's cluster. Its addresses never lead the API server to a host's kubelet.
import { isIP } from 'node:net';
import type { GatewayAddress } from '../../config/gateway-schema.js';
import { listAt, objectAt, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { editAt } from './editing.js';

/** By default, the API server calls a kubelet at the first address of one of these types. */
const PREFERRED_ADDRESS_TYPES: readonly (string | undefined)[] = ['Hostname', 'InternalDNS'];
/** Takes the place of the gateway if there is none. The name never resolves (RFC 6761), and no kubelet has the port. */
const NO_GATEWAY: GatewayAddress = { host: 'no-gateway.vcsync.invalid.', port: 9 };

export const isInternalIP = (address: Json): boolean => textAt(address, 'type') === 'InternalIP';

/** Lists the gateway under a type that the API server prefers to every address of the host's node. */
function addressFields(hostAddresses: readonly Json[], gateway: GatewayAddress | undefined): JsonObject {
  const shown = hostAddresses.filter((address) =>
    gateway ? isInternalIP(address) : !PREFERRED_ADDRESS_TYPES.includes(textAt(address, 'type')),
  );
  if (!gateway && shown.length === 0) return { addresses: undefined };
  const { host, port } = gateway ?? NO_GATEWAY;
  return {
    addresses: [...shown, { type: gateway && !isIP(host) ? 'InternalDNS' : 'Hostname', address: host }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
}

/** Returns the parts of a host's node that a tenant may see. None of them changes with a heartbeat. */
export function withoutHeartbeat({ apiVersion, kind, metadata, spec, status }: KubeObject): KubeObject {
  const { name, uid, resourceVersion, labels } = metadata;
  const { unschedulable, taints } = objectAt(spec);
  const { capacity, allocatable, addresses, nodeInfo, conditions } = objectAt(status);
  const { features, declaredFeatures, runtimeHandlers } = objectAt(status);
  return {
    apiVersion,
    kind,
    metadata: { name, uid, resourceVersion, labels },
    spec: { unschedulable, taints },
    // The Node's Lease shows that it is alive.
    status: editAt(
      { capacity, allocatable, addresses, nodeInfo, conditions, features, declaredFeatures, runtimeHandlers },
      'conditions[*]',
      ({ lastHeartbeatTime, ...condition }) => condition,
    ),
  };
}

export function nodeStatus(source: KubeObject, copy: KubeObject, gateway: GatewayAddress | undefined): JsonObject {
  const { capacity, allocatable, nodeInfo, conditions } = objectAt(source, 'status');
  const { features, declaredFeatures, runtimeHandlers } = objectAt(source, 'status');
  return {
    ...objectAt(copy, 'status'),
    capacity,
    allocatable,
    features,
    declaredFeatures,
    runtimeHandlers,
    ...(nodeInfo && { nodeInfo }),
    ...addressFields(listAt(source, 'status', 'addresses'), gateway),
    conditions,
  };
}
