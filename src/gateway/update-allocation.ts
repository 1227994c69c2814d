import { isIP } from 'node:net';
import {
  at,
  equal,
  listAt,
  numberAt,
  objectAt,
  textAt,
  withValueAt,
  type Json,
  type JsonObject,
} from '../json/value.js';
import type { KubeObject } from '../kube/object.js';
import { RESERVED_PORTS_ANNOTATION } from '../mirror/kinds/services/reservations.js';
import {
  addressesOf,
  allocatedValuesOf,
  matchingPort,
  portsOf,
  typeOf,
  usesNodePorts,
} from '../mirror/kinds/services/service-fields.js';
import { getsNodePorts, needsAllocation } from './allocation.js';

// Pure functions that find what an update of a Service allocates, and fill in the values from the host.

const nodePortOf = (port: Json | undefined): number | undefined => numberAt(port, 'nodePort') || undefined;

/** What an update allocates. */
export interface UpdateAllocation {
  readonly address: 'first' | 'second' | 'none';
  /** The ports that get a node port which the Service did not have, with that node port if the update names it. */
  readonly ports: readonly Json[];
  /** A Service that allocates the same, to be sent to the host. */
  readonly request: KubeObject;
}

/** An update may leave out what was allocated earlier. The API server keeps it, matching node ports by port name. */
function keepsNodePort(port: Json, service: KubeObject, old: KubeObject): boolean {
  const kept = nodePortOf(portsOf(old).find((other) => at(other, 'name') === at(port, 'name')));
  return kept !== undefined && !portsOf(service).some((other) => nodePortOf(other) === kept);
}

function gainsNodePort(port: Json, service: KubeObject, old: KubeObject): boolean {
  const named = nodePortOf(port);
  if (named !== undefined) return usesNodePorts(service) && !allocatedValuesOf(old).includes(named);
  return getsNodePorts(service) && !keepsNodePort(port, service, old);
}

function gainsSecondAddress(service: KubeObject, old: KubeObject): boolean {
  const policyOf = (one: KubeObject): Json | undefined => at(one, 'spec', 'ipFamilyPolicy');
  const policy = policyOf(service) ?? policyOf(old);
  const namesSecond = addressesOf(service).length > 1 || listAt(service, 'spec', 'ipFamilies').length > 1;
  return addressesOf(old).length === 1 && policy !== 'SingleStack' && (namesSecond || !equal(policy, policyOf(old)));
}

function addressFields(address: UpdateAllocation['address'], service: KubeObject, old: KubeObject): JsonObject {
  const { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy } = objectAt(service, 'spec');
  if (address === 'first') return { clusterIP, clusterIPs, ipFamilies, ipFamilyPolicy };
  if (address === 'none') return {};
  const otherFamily = isIP(addressesOf(old)[0] ?? '') === 6 ? 'IPv4' : 'IPv6';
  return { clusterIP: addressesOf(service)[1], ipFamilies: [otherFamily] };
}

/** Returns undefined if the update allocates nothing. `isDualStack` is false if a cluster has only one IP family. */
export function allocationOf(service: KubeObject, old: KubeObject, isDualStack = true): UpdateAllocation | undefined {
  const isOldHeadless = typeOf(old) !== 'ExternalName' && !needsAllocation(old);
  if (!needsAllocation(service) || isOldHeadless) return undefined;
  const second = isDualStack && gainsSecondAddress(service, old) ? 'second' : 'none';
  const address = typeOf(old) === 'ExternalName' ? 'first' : second;
  const ports = portsOf(service).filter((port) => gainsNodePort(port, service, old));
  const named = typeOf(service) === 'LoadBalancer' ? numberAt(service, 'spec', 'healthCheckNodePort') : undefined;
  const healthCheckNodePort = named && !allocatedValuesOf(old).includes(named) ? named : undefined;
  if (address === 'none' && ports.length === 0 && !healthCheckNodePort) return undefined;

  const spec = {
    ...addressFields(address, service, old),
    type: healthCheckNodePort ? 'LoadBalancer' : ports.length > 0 ? 'NodePort' : 'ClusterIP',
    ports: ports.length > 0 ? ports : [{ port: 1, protocol: 'TCP' }],
    healthCheckNodePort,
  };
  return { address, ports, request: { ...service, spec } };
}

/** The updated Service with the values of `filled`, which is the allocation's request after the host has answered it. */
export function withAllocatedValues(
  service: KubeObject,
  old: KubeObject,
  allocation: UpdateAllocation,
  filled: KubeObject,
): KubeObject {
  const clusterIPs = [...addressesOf(old), ...addressesOf(filled)];
  const offered: Json[] = [];
  const ports = portsOf(service).map((port) => {
    const nodePort =
      allocation.ports.includes(port) && !nodePortOf(port) ? nodePortOf(matchingPort(port, filled)) : undefined;
    if (nodePort === undefined) return port;
    offered.push(nodePort);
    return { ...objectAt(port), nodePort };
  });
  // If the update changes the first address, leave it for the API server to reject.
  const isFillable =
    allocation.address !== 'none' && addressesOf(service).every((one, index) => one === clusterIPs[index]);
  const spec = { ...objectAt(service, 'spec'), ports, ...(isFillable && { clusterIP: clusterIPs[0], clusterIPs }) };
  if (offered.length === 0) return { ...service, spec };
  // Keep the ports of an earlier update in the annotation, because the copy may not have requested them yet.
  const pending = (textAt(old.metadata.annotations, RESERVED_PORTS_ANNOTATION) ?? '').split(',');
  const noted = ports.map(nodePortOf).filter((one) => one && (offered.includes(one) || pending.includes(String(one))));
  return withValueAt({ ...service, spec }, ['metadata', 'annotations', RESERVED_PORTS_ANNOTATION], noted.join());
}
