// The facts of a host's node that a placeholder Node shows: its address, well-known labels and versions.
import { entries, listAt, objectAt, textAt, type Json, type JsonObject } from '../../json/value.js';
import type { KubeObject } from '../../kube/object.js';
import { NODES, PODS } from '../resources.js';
import type { SyncContext } from '../sync-context.js';
import { isInternalIP } from './node-status.js';
import { hasEnded } from './pods/state.js';

const WELL_KNOWN_LABELS = [
  'kubernetes.io/arch',
  'kubernetes.io/os',
  'kubernetes.io/hostname',
  'topology.kubernetes.io/zone',
  'topology.kubernetes.io/region',
];
/** The other fields of `nodeInfo` identify the machine. */
const NODE_INFO_FIELDS = [
  'architecture',
  'operatingSystem',
  'osImage',
  'kernelVersion',
  'containerRuntimeVersion',
  'kubeletVersion',
  'kubeProxyVersion',
];

function pick(object: Json | undefined, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(
    entries(object).flatMap(([key, value]) => (keys.includes(key) && typeof value === 'string' ? [[key, value]] : [])),
  );
}

/** Reduces a host's node to its facts. Every tenant watches every node, so the cache keeps nothing else. */
export function factsOnly({ apiVersion, kind, metadata, status }: KubeObject): KubeObject {
  const { name, uid, resourceVersion, labels } = metadata;
  return {
    apiVersion,
    kind,
    metadata: { name, uid, resourceVersion, labels: pick(labels, WELL_KNOWN_LABELS) },
    status: {
      addresses: listAt(status, 'addresses').filter(isInternalIP),
      nodeInfo: pick(objectAt(status, 'nodeInfo'), NODE_INFO_FIELDS),
    },
  };
}

/** The API server stores an empty string for each field of `nodeInfo` that is not set. */
function withEmptyTexts(nodeInfo: JsonObject): JsonObject {
  return Object.fromEntries(entries(nodeInfo).map(([key, value]) => [key, typeof value === 'string' ? '' : value]));
}

const hostIPKey = (node: string): string => `hostIP/${node}`;

/** Returns an index key for a Pod's copy that knows the address of its node. */
export function hostIPKeys(copy: KubeObject): string[] {
  const node = textAt(copy, 'spec', 'nodeName');
  return node && textAt(copy, 'status', 'hostIP') && !hasEnded(copy) ? [hostIPKey(node)] : [];
}

/** Takes a node's addresses from a Pod that runs there. While there is no such Pod, the Node keeps those that it has. */
function addressesFromPods({ source, copy, tenant, cache }: SyncContext): Json[] {
  const pod = cache.findCopyByIndexKey(PODS, hostIPKey(source.metadata.name));
  if (!pod) {
    // An earlier release listed the gateway as the InternalIP.
    const isGateway = (address: Json): boolean => textAt(address, 'address') === tenant.gateway?.address.host;
    return listAt(copy, 'status', 'addresses').filter((address) => isInternalIP(address) && !isGateway(address));
  }
  const ips = [textAt(pod, 'status', 'hostIP'), ...listAt(pod, 'status', 'hostIPs').map((one) => textAt(one, 'ip'))];
  return [...new Set(ips)].map((address) => ({ type: 'InternalIP', address }));
}

/** Adds the known facts to a placeholder. A real node is returned as it is. */
export function withFacts(node: KubeObject, context: SyncContext): KubeObject {
  const { source, copy, cache } = context;
  if (source.metadata.uid !== undefined) return node;
  const facts = cache.importedSource(NODES, source.metadata);
  // A Node keeps its facts while they cannot be read. Otherwise a DaemonSet that selects them would lose its Pod.
  const known = facts ?? (copy && factsOnly(copy));
  return {
    ...node,
    metadata: { ...node.metadata, labels: { ...node.metadata.labels, ...known?.metadata.labels } },
    status: {
      ...objectAt(node, 'status'),
      addresses: facts ? listAt(facts, 'status', 'addresses') : addressesFromPods(context),
      nodeInfo: { ...withEmptyTexts(objectAt(copy, 'status', 'nodeInfo')), ...objectAt(known, 'status', 'nodeInfo') },
    },
  };
}
