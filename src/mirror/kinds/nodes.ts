import { isIP } from 'node:net';
import type { GatewayAddress } from '../../config/gateway-schema.js';
import { objectAt, type JsonObject } from '../../json/value.js';
import { editAt, wantStatus } from './editing.js';
import type { KindSync } from '../kind.js';
import { NODES } from '../resources.js';

const ROOMY = { cpu: '1k', memory: '1Pi', 'ephemeral-storage': '1Pi', pods: '10k' };

/** One address only, since the API server calls whichever kind of address it prefers. */
function kubeletAt({ host, port }: GatewayAddress): JsonObject {
  return {
    addresses: [{ type: isIP(host) ? 'InternalIP' : 'InternalDNS', address: host }],
    daemonEndpoints: { kubeletEndpoint: { Port: port } },
  };
}

/** A node that one of the tenant's Pods is on. A stand-in tells the node's name and nothing else. */
export const nodes: KindSync = {
  resource: NODES,
  unmarked: 'stays',
  incidental: true,
  standIn: ({ name }) => ({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      name,
      labels: { 'kubernetes.io/hostname': name.slice(0, 63).replace(/[-.]+$/, ''), 'kubernetes.io/os': 'linux' },
    },
    status: {
      capacity: ROOMY,
      allocatable: ROOMY,
      conditions: [{ type: 'Ready', status: 'True', reason: 'StandIn', message: 'a stand-in for a node of the host' }],
    },
  }),
  // Taints and address ranges are each cluster's own, and so is what its controllers note in annotations.
  translate: (copy) => ({
    ...copy,
    metadata: { ...copy.metadata, annotations: {} },
    spec: { unschedulable: objectAt(copy, 'spec').unschedulable },
  }),
  wants({ source, copy, tenant }) {
    if (!copy) return [];
    const { capacity, allocatable, addresses, nodeInfo, conditions } = objectAt(source, 'status');
    const { features, declaredFeatures, runtimeHandlers } = objectAt(source, 'status');
    // A heartbeat is no change, and the Lease tells of it.
    const quiet = (condition: JsonObject): JsonObject => ({ ...condition, lastHeartbeatTime: undefined });
    const status = {
      ...objectAt(copy, 'status'),
      capacity,
      allocatable,
      addresses,
      features,
      declaredFeatures,
      runtimeHandlers,
      ...(nodeInfo && { nodeInfo }),
      ...(tenant.gateway && kubeletAt(tenant.gateway.address)),
      conditions,
    };
    return [wantStatus('copy', copy, editAt(status, 'conditions[*]', quiet))];
  },
};
