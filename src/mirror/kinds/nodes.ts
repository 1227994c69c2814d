import { isIP } from 'node:net';
import type { GatewayAddress } from '../../config/gateway-schema.js';
import { objectAt, type JsonObject } from '../../json/value.js';
import { editAt } from './editing.js';
import { statusWrite } from './write-builders.js';
import type { KubeObject, ObjectName } from '../../kube/object.js';
import type { KindImport } from '../kind.js';
import type { SyncContext } from '../sync-context.js';
import type { Write } from '../write.js';
import { NODES } from '../resources.js';

const LARGE_CAPACITY = { cpu: '1k', memory: '1Pi', 'ephemeral-storage': '1Pi', pods: '10k' };

/** The Node gets only the gateway's address, because the API server calls whichever type of address it prefers. */
function kubeletStatus({ host, port }: GatewayAddress): JsonObject {
  return {
    addresses: [{ type: isIP(host) ? 'InternalIP' : 'InternalDNS', address: host }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
}

/** Returns a Node that reveals nothing about the host's node except its name. */
function placeholderNode({ name }: ObjectName): KubeObject {
  const labels = { 'kubernetes.io/hostname': name.slice(0, 63).replace(/[-.]+$/, ''), 'kubernetes.io/os': 'linux' };
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels },
    status: {
      capacity: LARGE_CAPACITY,
      allocatable: LARGE_CAPACITY,
      // Existing Nodes have this reason and message, so changing them would cause a write after an upgrade.
      conditions: [{ type: 'Ready', status: 'True', reason: 'StandIn', message: 'a stand-in for a node of the host' }],
    },
  };
}

function nodeStatus(source: KubeObject, copy: KubeObject, { tenant }: SyncContext): Write {
  const { capacity, allocatable, addresses, nodeInfo, conditions } = objectAt(source, 'status');
  const { features, declaredFeatures, runtimeHandlers } = objectAt(source, 'status');
  const status = {
    ...objectAt(copy, 'status'),
    capacity,
    allocatable,
    addresses,
    features,
    declaredFeatures,
    runtimeHandlers,
    ...(nodeInfo && { nodeInfo }),
    ...(tenant.gateway && kubeletStatus(tenant.gateway.address)),
    conditions,
  };
  // `lastHeartbeatTime` is left out to save writes. The Node's Lease shows that it is alive.
  const withoutHeartbeat = (condition: JsonObject): JsonObject => ({ ...condition, lastHeartbeatTime: undefined });
  return statusWrite('copy', copy, editAt(status, 'conditions[*]', withoutHeartbeat));
}

/** Imports the nodes that the tenant's Pods run on. Each is a placeholder, unless the config imports the real nodes. */
export const nodes: KindImport = {
  resource: NODES,
  lifecycle: 'plain',
  onUnmarkedObject: 'leave',
  cache: { placeholder: placeholderNode },
  // Taints, Pod CIDRs and the annotations of controllers are not imported, because each cluster has its own.
  toVirtual: (node) => ({
    ...node,
    metadata: { ...node.metadata, annotations: {} },
    spec: { unschedulable: objectAt(node, 'spec').unschedulable },
  }),
  updateCopy: (source, copy, context) => [nodeStatus(source, copy, context)],
};
