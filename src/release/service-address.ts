import { at, listAt, textAt, type Json } from '../json/value.js';
import { lacksPermission } from '../kube/errors.js';
import type { KubeObject } from '../kube/object.js';
import { NODES, SERVICES } from '../mirror/resources.js';
import { controlPlanePods, isReady } from './port-forward.js';
import type { Release } from './release.js';

/** The address that the type of the API server's Service gives it outside the host. */
export interface ServiceAddress {
  readonly type: 'LoadBalancer' | 'NodePort';
  readonly url: string;
}

/** The types of a node's address, with the one that most clients can reach first. */
const ADDRESS_TYPES = ['ExternalIP', 'ExternalDNS', 'InternalIP'];

const urlOf = (address: string): string => `https://${address.includes(':') ? `[${address}]` : address}`;

function noneIfForbidden(error: unknown): KubeObject[] {
  if (lacksPermission(error)) return [];
  throw error;
}

/** Returns the address of a ready node. A user who may not list nodes gets that of the control plane's node. */
async function nodeAddress(release: Release): Promise<string | undefined> {
  const nodes = (await release.host.list(NODES).catch(noneIfForbidden)).filter(isReady);
  // A cordoned node will probably be removed soon.
  const isCordoned = (node: KubeObject): number => Number(at(node, 'spec', 'unschedulable') === true);
  const addresses: Json[] = nodes
    .sort((one, other) => isCordoned(one) - isCordoned(other))
    .flatMap((node) => listAt(node, 'status', 'addresses'));
  const [best] = ADDRESS_TYPES.flatMap((type) => addresses.filter((address) => at(address, 'type') === type));
  if (best) return textAt(best, 'address');
  const pods = await controlPlanePods(release).catch(noneIfForbidden);
  return textAt(pods.find(isReady) ?? pods[0], 'status', 'hostIP');
}

/** Returns the URL of the API server's load balancer or node port, if it has one. */
export async function serviceAddressOf(release: Release): Promise<ServiceAddress | undefined> {
  const service = await release.host.get(SERVICES, release.nameOf('api'));
  const [ingress] = listAt(service, 'status', 'loadBalancer', 'ingress');
  const balancer = textAt(ingress, 'hostname') ?? textAt(ingress, 'ip');
  if (balancer) return { type: 'LoadBalancer', url: urlOf(balancer) };
  const nodePort = at(listAt(service, 'spec', 'ports')[0], 'nodePort');
  if (textAt(service, 'spec', 'type') !== 'NodePort' || typeof nodePort !== 'number') return undefined;
  const node = await nodeAddress(release);
  return node === undefined ? undefined : { type: 'NodePort', url: `${urlOf(node)}:${nodePort}` };
}
